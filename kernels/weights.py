"""A trained U-Net as safetensors bytes that carry their own design."""

import json
from dataclasses import asdict, dataclass

import safetensors.torch
import torch

from cohort.kernels.unet import Design, UNet

ABOUT = "about"  # A tensor of JSON bytes: safetensors reads its own metadata from paths only.


@dataclass(frozen=True)
class Trained:
    """A network, and the subjects whose labels it has seen."""

    network: UNet
    subjects: tuple[str, ...]

    def to_bytes(self) -> bytes:
        about = json.dumps({"design": asdict(self.network.design), "subjects": self.subjects})
        tensors = {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}
        return safetensors.torch.save(
            tensors | {ABOUT: torch.tensor(list(about.encode()), dtype=torch.uint8)}
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Trained":
        tensors = safetensors.torch.load(data)
        about = json.loads(tensors.pop(ABOUT).numpy().tobytes())
        network = UNet(Design(**about["design"] | {"widths": tuple(about["design"]["widths"])}))
        network.load_state_dict(tensors)
        return cls(network, tuple(about["subjects"]))
