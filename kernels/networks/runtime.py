"""Running a trained U-Net over a cine, on CPU or CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from cohort.kernels.networks.unet import Block, UNet

CPU_BATCH = 10  # More images than this overflow a core's cache.
CUDA_BATCH = 256


def fastest_precision(device: torch.device) -> str:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if native else "float32"


@contextmanager
def one_thread() -> Iterator[None]:
    """A visit's operations are small: threads only wait for each other, and on a busy machine for long."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Runner:
    """A network made ready for inference. It takes the network over and changes it."""

    def __init__(self, network: UNet, device: torch.device, precision: str) -> None:
        self.design, self.device, self.dtype = network.design, device, getattr(torch, precision)
        self.about = {"device": device.type, "precision": precision}
        self.batch_size = CUDA_BATCH if device.type == "cuda" else CPU_BATCH
        for block in [module for module in network.eval().modules() if isinstance(module, Block)]:
            block.fold()
        self.network = network.to(device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, trios: Tensor) -> Tensor:
        """(image, output, row, column) scores of standardised (image, 3 slices, row, column)."""
        trios = trios.to(self.dtype, memory_format=torch.channels_last)
        while True:
            try:
                return torch.cat([self.network(batch) for batch in trios.split(self.batch_size)])
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size = max(1, min(self.batch_size, len(trios)) // 2)
