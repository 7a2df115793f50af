"""Choosing where the kernels run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cohort.storage.errors import UsageError

DEVICE_WORDS = ("CUDA", "cuDNN", "CUBLAS")  # Some faults of a GPU come as a plain RuntimeError.


def choose_device(name: str, gpu_index: int = 0) -> torch.device:
    """`auto` is CUDA where torch sees a GPU. The GPU is made ready to compute as the CPU does."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UsageError(f"--device cuda was asked for, but torch {torch.__version__} sees no GPU")
    # By default, recent cards run float32 convolutions in TF32, which keeps 10 of the 23 bits.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    device = torch.device("cuda", gpu_index)
    torch.cuda.set_device(device)  # Else a call that names no device opens a second context, on GPU 0.
    return device


@contextmanager
def loading_onto(device: torch.device) -> Iterator[None]:
    """Tell a fault of the GPU from one of the weights: torch raises RuntimeError for both."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if device.type != "cuda" or not any(word in cause for word in DEVICE_WORDS):
            raise
        fault = "has too little free memory for" if "out of memory" in cause else "failed while loading"
        raise UsageError(
            f"GPU {device.index} {fault} the models; choose another with CUDA_VISIBLE_DEVICES, "
            f"or give --device cpu ({cause})"
        ) from error
