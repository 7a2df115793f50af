"""Getting a Dask client: a private cluster on this machine, Slurm jobs, or the user's scheduler."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny, Security
from distributed.system import MEMORY_LIMIT

from cohort.execution.compute import Compute
from cohort.storage.errors import UsageError

WORKER_BYTES = 1.5e9
CLIENT_BYTES = 0.5e9
CPU, GPU = {"CPU": 1}, {"GPU": 1}
SLURM_CORES = 8
PRIVATE_CONFIG = {
    # Dask's default hands freed memory back at once, and each visit then faults it all in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**29,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 1,
}
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def allowed_workers() -> int:
    """One for each core, as far as memory goes. Dask reads both from affinity and cgroups."""
    return max(1, min(CPU_COUNT, int((MEMORY_LIMIT - CLIENT_BYTES) // WORKER_BYTES)))


def cuda_cluster(device: str) -> Callable[..., LocalCluster] | None:
    """dask-cuda's cluster, where it is installed and has a GPU. NVML counts them without a CUDA context."""
    if device == "cpu" or not find_spec("dask_cuda") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
        if not pynvml.nvmlDeviceGetCount():
            return None
    except pynvml.NVMLError:
        return None
    from dask_cuda import LocalCUDACluster

    cluster: Callable[..., LocalCluster] = LocalCUDACluster
    return cluster


@contextmanager
def local_client(workers: int, gpu_cluster: Callable[..., LocalCluster] | None = None) -> Iterator[Client]:
    """On loopback only, with keys made for this run, so that no other user can hand it tasks.

    `gpu_cluster` starts a worker for each GPU; the `workers` CPU workers then feed those.
    """
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))  # Dask sets the workers' variables here, and leaves them.
        stack.enter_context(dask.config.set(PRIVATE_CONFIG))
        shared: dict[str, Any] = {
            "memory_limit": 0,
            "host": "127.0.0.1",
            "security": Security.temporary(),
            "local_directory": stack.enter_context(tempfile.TemporaryDirectory(prefix="cohort-")),
            "silence_logs": logging.CRITICAL,
        }
        options = shared | {
            "threads_per_worker": 1,
            "dashboard_address": None,
            "scheduler_kwargs": dict(NO_DASHBOARD),
        }
        if gpu_cluster is None:
            cluster = stack.enter_context(LocalCluster(n_workers=workers, **options))
        else:
            cluster = stack.enter_context(gpu_cluster(resources=GPU, **options))
            feeder = {
                "cls": Nanny,
                "options": shared | {"nthreads": 1, "resources": CPU, "protocol": "tls://"},
            }
            cluster.worker_spec.update({f"cpu-{index}": feeder for index in range(workers)})
            cluster.scale(len(cluster.worker_spec))
            cluster.wait_for_workers(len(cluster.worker_spec))
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def slurm_client(jobs: int, cores: int, shared_folder: Path) -> Iterator[Client]:
    """Queue, account and wall time come from Dask's jobqueue configuration. Keys pass through `shared_folder`."""
    try:
        from dask_jobqueue.slurm import SLURMCluster
    except ImportError as error:
        raise UsageError("--slurm needs cohort's `slurm` extra") from error
    if not shutil.which("sbatch"):
        raise UsageError("--slurm needs Slurm's sbatch on the PATH")
    shared_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        dask.config.set(PRIVATE_CONFIG),
        SLURMCluster(
            cores=cores,
            processes=cores,
            memory=f"{cores * WORKER_BYTES:.0f}B",
            security=True,
            shared_temp_directory=shared_folder,
            log_directory=str(shared_folder),
            scheduler_options=dict(NO_DASHBOARD),
            worker_extra_args=["--no-dashboard", "--memory-limit", "0"],
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        # Adapting replaces a job that reaches its wall time.
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)
        yield client


def remote_client(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't reach a Dask scheduler at {address}: {error}") from error


def connect(
    compute: Compute, device: str, visits: int, shared_folder: Path
) -> AbstractContextManager[Client]:
    if compute.scheduler:
        return remote_client(compute.scheduler)
    if compute.slurm_jobs:
        return slurm_client(compute.slurm_jobs, compute.workers or SLURM_CORES, shared_folder)
    return local_client(min(visits, compute.workers or allowed_workers()), cuda_cluster(device))


def workers_with(client: Client, resource: dict[str, int]) -> list[str]:
    workers = client.scheduler_info(n_workers=-1)["workers"]
    return [address for address, about in workers.items() if resource.keys() <= about["resources"].keys()]
