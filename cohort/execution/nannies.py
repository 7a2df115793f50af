"""The workers of one machine: one for each GPU, and those that take the visits. A nanny restarts each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Nanny, Worker, WorkerPlugin

from cohort.execution.cluster import CPU, GPU, PRIVATE_CONFIG
from cohort.execution.fork_server import (
    FOR_MEASURING,
    replace_environment,
    start_fork_server,
    worker_environment,
)

VISIBLE = "CUDA_VISIBLE_DEVICES"
START_METHOD = "distributed.worker.multiprocessing-method"


@contextmanager
def starting_workers() -> Iterator[None]:
    """The variables and Dask settings under which our own workers start, and restart."""
    start_method = start_fork_server(FOR_MEASURING)
    with worker_environment(), dask.config.set(PRIVATE_CONFIG | {START_METHOD: start_method}):
        yield


@dataclass(eq=False)
class Surroundings(WorkerPlugin):
    """Gives a worker the variables and umask of now. Its fork server may date from an earlier run."""

    variables: dict[str, str]
    umask: int

    @classmethod
    def of_this_process(cls, visible_gpu: str) -> Surroundings:
        umask = os.umask(0o077)
        os.umask(umask)
        return cls(os.environ | {VISIBLE: visible_gpu}, umask)

    def setup(self, worker: Worker) -> None:
        replace_environment(self.variables)
        os.umask(self.umask)


def nanny_spec(label: dict[str, int], visible_gpu: str, options: dict[str, Any]) -> dict[str, Any]:
    own = {"nthreads": 1, "memory_limit": 0, "resources": label, "dashboard": False}
    plugins = [Surroundings.of_this_process(visible_gpu)]
    return {"cls": Nanny, "options": options | own | {"plugins": plugins}}


def gpu_workers(gpus: list[str], options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Dask's specification of each, by name. Each sees its own GPU alone."""
    return {f"gpu-{number}": nanny_spec(GPU, gpu, options) for number, gpu in enumerate(gpus)}


def cpu_workers(count: int, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """These see no GPU, so they can't open a CUDA context, which costs hundreds of megabytes."""
    return {f"cpu-{number}": nanny_spec(CPU, "", options) for number in range(count)}
