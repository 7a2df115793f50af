"""Running trained networks, on CPU or CUDA."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cohort.kernels.networks.int8 import Int8UNet
from cohort.kernels.networks.unet import Block, UNet

CPU_BATCH = 10  # More images than this overflow a core's cache.
INT8_BATCH = 12
CUDA_BATCH = 256
IMAGE_AXES = 4  # (image, channel, row, column)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fastest_precision(device: torch.device) -> str:
    """For running a trained U-Net."""
    if device.type == "cpu":
        return "int8"
    return "bfloat16" if has_bfloat16(device) else "float32"


@contextmanager
def one_thread() -> Iterator[None]:
    """A visit's operations are small: threads only wait for each other, and on a busy machine for long."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class BatchRunner:
    """Any network, made ready for inference. It takes the network over and changes it.

    Give it all of a visit's images in one call. It splits them as suits its device, and in a run with GPU
    workers each call is a trip to one of those.
    """

    def __init__(
        self, network: nn.Module, device: torch.device, precision: str = "float32", cpu_batch: int = CPU_BATCH
    ) -> None:
        self.device, self.dtype = device, getattr(torch, precision)
        self.about = {"device": device.type, "precision": precision}
        self.batch_size = CUDA_BATCH if device.type == "cuda" else cpu_batch
        self.network = network.eval().to(device, self.dtype)
        for weight in self.network.parameters():
            weight.data = self.laid_out(weight.data)
        self.elsewhere: Callable[..., Any] | None = None

    def __call__(self, *inputs: Tensor) -> Any:
        """What the network returns, a tensor or a tuple of them, on the device that the inputs came from.

        The first axis of every input and output is the batch.
        """
        if self.elsewhere:
            return self.elsewhere(*inputs)
        with torch.no_grad():
            batches = self.in_batches([self.laid_out(each) for each in inputs])
        if isinstance(batches[0], Tensor):
            return joined(batches, inputs[0].device)
        return tuple(joined(parts, inputs[0].device) for parts in zip(*batches, strict=True))

    def laid_out(self, values: Tensor) -> Tensor:
        """On the device and in the precision of the network. Images keep their channels together."""
        layout = torch.channels_last if values.ndim == IMAGE_AXES else torch.preserve_format
        dtype = self.dtype if values.is_floating_point() else values.dtype
        return values.to(self.device).to(dtype, memory_format=layout)

    def in_batches(self, inputs: list[Tensor]) -> list[Any]:
        while True:
            try:
                return list(map(self.network, *(each.split(self.batch_size) for each in inputs), strict=True))
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size = max(1, min(self.batch_size, len(inputs[0])) // 2)


def joined(batches: Sequence[Tensor], device: torch.device) -> Tensor:
    return (batches[0] if len(batches) == 1 else torch.cat(list(batches))).to(device)


class Runner(BatchRunner):
    """A U-Net: (image, output, row, column) scores of standardised (image, 3 slices, row, column)."""

    def __init__(self, network: UNet, device: torch.device, precision: str) -> None:
        self.design = network.design
        if precision == "int8":
            super().__init__(Int8UNet(network), device, cpu_batch=INT8_BATCH)
            self.about["precision"] = precision
        else:
            for block in [module for module in network.eval().modules() if isinstance(module, Block)]:
                block.fold()
            super().__init__(network, device, precision)
