"""Getting a Dask client: the user's scheduler, or a private cluster on this machine."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from cohort.storage.errors import UsageError

WORKER_BYTES = 1.5e9
CLIENT_BYTES = 0.5e9
LOCAL_CONFIG = {
    # Dask's default hands freed memory back at once, and each visit then faults it all in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**29,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 0,
}


def allowed_workers() -> int:
    """One for each core, as far as memory goes. Dask reads both from affinity and cgroups."""
    return max(1, min(CPU_COUNT, int((MEMORY_LIMIT - CLIENT_BYTES) // WORKER_BYTES)))


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """On loopback only, with keys made for this run, so that no other user can hand it tasks."""
    with (
        patch.dict(os.environ),  # Dask sets the workers' variables in this process, and leaves them.
        dask.config.set(LOCAL_CONFIG),
        tempfile.TemporaryDirectory(prefix="cohort-") as scratch,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            security=Security.temporary(),
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=scratch,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def remote_client(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't reach a Dask scheduler at {address}: {error}") from error
