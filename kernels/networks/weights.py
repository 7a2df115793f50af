"""Trained models as safetensors bytes that carry their own description. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.values import Array

ABOUT = "about"  # A tensor of JSON bytes: safetensors reads its own metadata from paths only.


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": torch.as_tensor(value) for name, value in values.items()}


@dataclass(frozen=True)
class Weights:
    """Named tensors, the subjects whose labels went into them, and any settings or figures."""

    tensors: dict[str, Tensor]
    subjects: tuple[str, ...]
    about: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        about = json.dumps(self.about | {"subjects": self.subjects}).encode()
        tensors = {name: value.cpu().contiguous().clone() for name, value in self.tensors.items()}
        return safetensors.torch.save(tensors | {ABOUT: torch.tensor(list(about), dtype=torch.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Weights:
        tensors = safetensors.torch.load(data)
        about = json.loads(tensors.pop(ABOUT).numpy().tobytes())
        return cls(tensors, tuple(about.pop("subjects")), about)

    def under(self, prefix: str) -> dict[str, Tensor]:
        start = f"{prefix}."
        return {
            name.removeprefix(start): value for name, value in self.tensors.items() if name.startswith(start)
        }

    def arrays(self, prefix: str) -> dict[str, Array]:
        return {name: value.numpy() for name, value in self.under(prefix).items()}

    @classmethod
    def of_parts(cls, **parts: Weights) -> Weights:
        """Several networks as one model."""
        tensors = {k: v for name, part in parts.items() for k, v in prefixed(name, part.tensors).items()}
        subjects = {subject for part in parts.values() for subject in part.subjects}
        return cls(tensors, tuple(sorted(subjects)), {name: part.about for name, part in parts.items()})

    def part(self, name: str) -> Weights:
        return Weights(self.under(name), self.subjects, self.about[name])

    @classmethod
    def of_unet(cls, network: UNet, subjects: tuple[str, ...]) -> Weights:
        return cls(network.state_dict(), subjects, {"design": asdict(network.design)})

    def unet(self) -> UNet:
        design = self.about["design"]
        network = UNet(Design(**design | {"widths": tuple(design["widths"])}))
        network.load_state_dict(self.tensors)
        return network
