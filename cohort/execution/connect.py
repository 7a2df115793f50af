"""Getting the cluster that the user asked for: this machine, Slurm jobs, or their own scheduler."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from distributed import Client

from cohort.execution.cluster import Cluster
from cohort.execution.compute import SCHEDULER_WAIT_S, Compute
from cohort.execution.local import allowed_workers, local_cluster
from cohort.execution.slurm import slurm_cluster
from cohort.storage.errors import UsageError


@contextmanager
def users_cluster(address: str, worker_wait_s: float) -> Iterator[Cluster]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield Cluster(client, worker_wait_s)


def connect(
    compute: Compute, device: str, visits: int, shared_folder: Path
) -> AbstractContextManager[Cluster]:
    """Slurm jobs get their keys through `shared_folder`, and leave their logs there."""
    if compute.scheduler:
        return users_cluster(compute.scheduler, compute.worker_wait_s or SCHEDULER_WAIT_S)
    if compute.slurm_jobs:
        return slurm_cluster(compute, device, shared_folder)
    return local_cluster(min(visits, compute.workers or allowed_workers()), device, compute.worker_wait_s)
