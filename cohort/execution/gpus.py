"""Which GPUs of a machine torch can really use, and which of them a worker takes."""

import multiprocessing
import os
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache

import dask
from distributed import Client, Scheduler, Worker
from distributed.comm.addressing import get_address_host

from cohort.execution.cluster import GPU, tell
from cohort.execution.fork_server import replace_environment
from cohort.execution.nannies import START_METHOD, VISIBLE
from cohort.storage.errors import UsageError

TURN = "cohort-gpu"


@dataclass(frozen=True)
class Survey:
    """`usable` are named as in CUDA_VISIBLE_DEVICES. `faults` say why a GPU that is there can't be used."""

    usable: list[str]
    faults: list[str]
    torch_version: str = ""


def survey_gpus(variables: dict[str, str]) -> Survey:
    """Run a convolution on each GPU. A count would pass an old driver, an old card and a full one."""
    replace_environment(variables)
    import torch

    with warnings.catch_warnings(record=True) as warned:  # That is how torch tells of a driver too old.
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    faults = [] if count else [str(warning.message) for warning in warned]
    names = variables[VISIBLE].split(",") if VISIBLE in variables else [str(index) for index in range(count)]
    usable = []
    for index, name in enumerate(names[:count]):
        try:
            image = torch.ones(1, 1, 3, 3, device=f"cuda:{index}")
            torch.nn.functional.conv2d(image, image).item()
            usable.append(name.strip())
        except RuntimeError as error:
            faults.append(f"GPU {name}: {str(error).splitlines()[0]}")
    return Survey(usable, faults, str(torch.__version__))


def survey_apart() -> Survey:
    """In a process that then ends, and takes its CUDA contexts with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context(dask.config.get(START_METHOD))) as process:
        try:
            return process.submit(survey_gpus, dict(os.environ)).result()
        except BrokenProcessPool:
            return Survey([], ["the process that tries the GPUs died"])


def usable_gpus(device: str) -> list[str]:
    """The GPUs that a run on this machine should use. With `auto`, a faulty one is told of and left out."""
    if device == "cpu":
        return []
    survey = survey_apart()
    if device == "cuda" and not survey.usable:
        summary = f"--device cuda was asked for, but torch {survey.torch_version} sees no GPU that it can use"
        raise UsageError("\n".join([summary, *survey.faults]))
    for fault in survey.faults:
        tell(f"a GPU is left out: {fault}")
    return survey.usable


def take_turn(dask_scheduler: Scheduler, address: str, visible: str | None, count: int) -> int:
    """The least used GPU among workers that see the same ones. A worker's turn goes when the worker does."""
    worker = dask_scheduler.workers[address]
    neighbours = [other for other in dask_scheduler.workers.values() if other.host == worker.host]
    users = Counter(other.extra.get(TURN) for other in neighbours)
    least_used = min(range(count), key=lambda index: users[visible, index])
    _, index = worker.extra.setdefault(TURN, (visible, least_used))
    return int(index)


def nearest_gpu_workers(dask_scheduler: Scheduler, address: str) -> dict[str, str | None]:
    """Those on that worker's machine, each with its scratch folder; or else all the others, with none."""
    host = get_address_host(address)
    everywhere = [each for each in dask_scheduler.workers.values() if GPU.keys() <= each.resources.keys()]
    near: dict[str, str | None] = {
        each.address: each.local_directory for each in everywhere if each.host == host
    }
    return near or {each.address: None for each in everywhere}


def check_is_not_for_the_gpu(worker: Worker) -> None:
    """Its GPU is unusable. With that label, it would segment for the whole cluster on one CPU thread."""
    if GPU.keys() <= worker.state.total_resources.keys():
        raise UsageError(
            f"worker {worker.address} is labelled GPU, but torch can't use its GPU, perhaps because the "
            "driver is too old: mend that, or give --device cpu"
        )


@cache
def gpu_index(worker: Worker, device: str) -> int:
    """On a worker: which of the GPUs that it sees is its own."""
    import torch

    count = 0 if device == "cpu" else torch.cuda.device_count()
    if count and not torch.cuda.is_available():
        check_is_not_for_the_gpu(worker)
        return 0
    if count < 2:
        return 0
    turn = {"address": worker.address, "visible": os.environ.get(VISIBLE), "count": count}
    with Client(worker.scheduler.address, security=worker.security, set_as_default=False) as client:
        return int(client.run_on_scheduler(take_turn, **turn))
