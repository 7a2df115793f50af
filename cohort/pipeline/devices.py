"""Choosing where the kernels run."""

import torch

from cohort.storage.errors import UsageError


def choose_device(name: str, worker_index: int = 0) -> torch.device:
    """`auto` is CUDA where torch sees a GPU. Workers take the GPUs in turn."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UsageError(f"--device cuda was asked for, but torch {torch.__version__} sees no GPU")
    return torch.device("cuda", worker_index % torch.cuda.device_count())
