"""A private cluster on this machine."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from cohort.execution.cluster import CPU, GPU, NO_DASHBOARD, WORKER_BYTES, Cluster
from cohort.execution.gpus import usable_gpus
from cohort.execution.nannies import cpu_workers, gpu_workers, starting_workers
from cohort.execution.tls import RunSecurity
from cohort.storage.errors import UsageError

CLIENT_BYTES = 0.5e9
WORKER_WAIT_S = 60.0  # A nanny that hasn't brought its worker back by then has given up.


def allowed_workers() -> int:
    """One for each core, as far as memory goes. Dask reads both from affinity and cgroups."""
    return max(1, min(CPU_COUNT, int((MEMORY_LIMIT - CLIENT_BYTES) // WORKER_BYTES)))


class ThisMachine(Cluster):
    def why_no_workers(self) -> str:
        return "they died and have not started again, perhaps for want of memory"


@contextmanager
def local_cluster(workers: int, device: str, worker_wait_s: float | None = None) -> Iterator[Cluster]:
    """On loopback only, with keys made for this run, so that no other user can hand it tasks.

    The `workers` take the visits. Each usable GPU gets a worker besides, from dask-cuda if that is installed.
    """
    with ExitStack() as stack:
        stack.enter_context(starting_workers())
        shared: dict[str, Any] = {
            "host": "127.0.0.1",
            "protocol": "tls://",
            "security": RunSecurity.temporary(),  # type: ignore[no-untyped-call]
            "local_directory": stack.enter_context(tempfile.TemporaryDirectory(prefix="cohort-")),
            "silence_logs": logging.CRITICAL,
        }
        options = shared | {"dashboard_address": None, "scheduler_kwargs": dict(NO_DASHBOARD)}
        gpus = usable_gpus(device)
        if gpus and find_spec("dask_cuda"):
            from dask_cuda import LocalCUDACluster

            cluster = stack.enter_context(
                LocalCUDACluster(gpus, resources=GPU, memory_limit=0, device_memory_limit=None, **options)
            )
        else:
            cluster = stack.enter_context(LocalCluster(n_workers=0, **options))
            cluster.worker_spec.update(gpu_workers(gpus, shared))
        cluster.worker_spec.update(cpu_workers(workers, shared))
        cluster.sync(started, cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        yield ThisMachine(client, worker_wait_s or WORKER_WAIT_S, CPU)


async def started(cluster: LocalCluster) -> None:
    """Awaiting a cluster starts the workers of its specification, and raises what stopped one."""
    try:
        await cluster
    except RuntimeError as error:
        raise UsageError(
            f"a worker died as it started ({error.__cause__ or error}). Workers import the calling script, "
            'so one that calls cohort needs an `if __name__ == "__main__":` guard'
        ) from error
