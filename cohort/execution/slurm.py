"""A private cluster whose scheduler is on this machine, and whose workers are Slurm jobs."""

import logging
import math
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Scheduler, SpecCluster

from cohort.execution.cluster import CPU, NO_DASHBOARD, PRIVATE_CONFIG, WORKER_BYTES, Cluster, workers_of
from cohort.execution.compute import Compute
from cohort.execution.slurm_jobs import SlurmJobs
from cohort.execution.slurm_worker import CERTIFICATE, KEY
from cohort.execution.tls import RunSecurity
from cohort.storage.errors import UsageError

SLURM_CORES = 8
LOOK_EVERY_S = 10.0  # Slurm's controller serves everyone, and mustn't be asked too often.


class OnSlurm(Cluster):
    def __init__(self, client: Client, worker_wait_s: float, jobs: SlurmJobs) -> None:
        super().__init__(client, worker_wait_s, CPU)
        self.jobs, self.last_look = jobs, time.monotonic()

    def why_no_workers(self) -> str:
        return f"the Slurm jobs are {self.jobs}"

    def has_workers(self) -> bool:
        workers = workers_of(self.client).values()
        self.jobs.note_workers({worker["name"].partition("-")[0] for worker in workers})
        if time.monotonic() - self.last_look > LOOK_EVERY_S:
            self.jobs.look()
            self.last_look = time.monotonic()
        return super().has_workers()


def configured(name: str) -> Any:
    return dask.config.get(f"jobqueue.slurm.{name}", None)


def job_script(scheduler: str, cores: int, device: str, key_folder: Path, log_folder: Path) -> str:
    """dask-jobqueue gives the directives. The command is ours, since it quotes no path for the shell."""
    from dask_jobqueue.slurm import SLURMJob

    job = SLURMJob(cores=cores, processes=cores, memory=f"{cores * WORKER_BYTES:.0f}B")  # type: ignore[no-untyped-call]
    command = [configured("python") or sys.executable, "-P", "-m", "cohort.execution.slurm_worker", scheduler]
    command += [f"--workers={cores}", f"--device={device}", f"--keys={key_folder}"]
    for option in ("interface", "local-directory", "death-timeout"):
        if configured(option):
            command.append(f"--{option}={configured(option)}")
    lines = [
        configured("shebang"),
        "#SBATCH --output=/dev/null",  # Slurm reads % and \ in a log's path, so the shell opens the log.
        str(job.job_header),
        f'exec >>{shlex.quote(str(log_folder))}/"$SLURM_JOB_ID".log 2>&1 || exit',
        *(configured("job-script-prologue") or []),
        f"exec {shlex.join(command)}",
    ]
    return "\n".join(lines) + "\n"


@contextmanager
def slurm_cluster(compute: Compute, device: str, shared_folder: Path) -> Iterator[Cluster]:
    """Queue, account and wall time come from dask-jobqueue's configuration."""
    try:
        import dask_jobqueue  # noqa: F401 - gives that configuration its defaults
    except ImportError as error:
        raise UsageError("--slurm needs cohort's `slurm` extra") from error
    if not shutil.which("sbatch"):
        raise UsageError("--slurm needs Slurm's sbatch on the PATH")
    shared_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    security = RunSecurity.temporary()  # type: ignore[no-untyped-call]
    listening = {"port": 0, "interface": configured("interface")} | (configured("scheduler-options") or {})
    private = NO_DASHBOARD | {"protocol": "tls://", "security": security}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(PRIVATE_CONFIG))
        key_folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keys-", dir=shared_folder)))
        (key_folder / CERTIFICATE).write_text(security.tls_worker_cert)
        (key_folder / KEY).write_text(security.tls_worker_key)
        scheduler = {"cls": Scheduler, "options": listening | private}
        cluster = stack.enter_context(
            SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.CRITICAL)
        )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        cores = compute.workers or SLURM_CORES
        script = job_script(cluster.scheduler_address, cores, device, key_folder, shared_folder)
        jobs = SlurmJobs(script, compute.slurm_jobs or 1, shared_folder)
        stack.callback(jobs.cancel)
        jobs.start()
        yield OnSlurm(client, compute.worker_wait_s or math.inf, jobs)
