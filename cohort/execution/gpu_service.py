"""What a GPU's worker does: it runs the networks for the workers that take the visits."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from distributed import Worker
from torch import Tensor

from cohort.execution.cluster import GOES_ON
from cohort.execution.gpus import gpu_index
from cohort.execution.parcels import Parcel, packed, unpacked
from cohort.kernels.networks.runtime import BatchRunner
from cohort.kernels.segmentation.labelling import Labelling, label_crop
from cohort.kernels.segmentation.scores import Crop
from cohort.pipeline.models import Models, load_models
from cohort.pipeline.settings import Settings
from cohort.storage.errors import UsageError

# Each lane is a thread with a CUDA stream of its own, so one visit's images travel while another's are computed.
LANES = 3
lanes = ThreadPoolExecutor(LANES, "gpu-lane")
loading = threading.Lock()


@dataclass(frozen=True)
class Request:
    """To call `work(models, *arguments)` with the models of these settings."""

    settings: Settings
    method: str
    work: Callable[..., Any]
    arguments: tuple[Any, ...]


def networks_in(part: object, name: str = "models") -> Iterator[tuple[str, BatchRunner]]:
    """Every network among the models, under a name that is the same on every worker."""
    if isinstance(part, BatchRunner):
        yield name, part
    elif is_dataclass(part):
        yield from networks_in({field.name: getattr(part, field.name) for field in fields(part)}, name)
    elif isinstance(part, tuple | list):
        yield from networks_in(dict(enumerate(part)), name)
    elif isinstance(part, Mapping):
        for key, value in part.items():
            yield from networks_in(value, f"{name}.{key}")


def run_network(models: Models, name: str, *inputs: Tensor) -> Any:
    return dict(networks_in(models))[name](*inputs)


def label(models: Models, crop: Crop) -> Labelling:
    """The segmenter's scores are far larger than its labels, so they stay on the device."""
    return label_crop(crop, models.segmenter)


@cache
def stream_of(device: torch.device, lane: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def in_own_stream(device: torch.device) -> AbstractContextManager[Any]:
    if device.type != "cuda":
        return nullcontext()
    stream = stream_of(device, threading.get_ident())
    stream.wait_stream(torch.cuda.default_stream(device))  # The weights were loaded in that one.
    return torch.cuda.stream(stream)


def answer(parcel: Parcel, worker: Worker) -> Parcel:
    """The request's result, and where and how the segmenter runs."""
    request: Request = unpacked(parcel)
    torch.set_num_threads(1)
    with loading:
        models = load_models(request.settings, request.method, gpu_index(worker, request.settings.device))
    try:
        with in_own_stream(models.locator.device):
            result = request.work(models, *request.arguments)
    except torch.AcceleratorError as error:  # It spoils the CUDA context, so every later visit would fail.
        cause = str(error).partition("\n")[0]
        raise UsageError(f"the GPU of worker {worker.address} failed ({cause}); {GOES_ON}") from error
    return packed((result, models.segmenter.about), parcel.parent if isinstance(parcel, Path) else None)


async def serve(parcel: Parcel, dask_worker: Worker) -> Parcel:
    """Dask calls this in the worker's event loop, which must stay free for the next request."""
    return await asyncio.get_running_loop().run_in_executor(lanes, answer, parcel, dask_worker)
