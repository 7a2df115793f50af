"""Where the visits run."""

from dataclasses import dataclass

from cohort.storage.errors import UsageError

VISIT_TIMEOUT_S = 300.0
SCHEDULER_WAIT_S = 600.0


@dataclass(frozen=True)
class Compute:
    """Where the visits run. With `slurm_jobs`, `workers` counts those of each job.

    worker_wait_s: how long a run may be without workers. Each kind of cluster has its own default.
    """

    workers: int | None = None
    scheduler: str | None = None
    slurm_jobs: int | None = None
    visit_timeout_s: float = VISIT_TIMEOUT_S
    worker_wait_s: float | None = None

    def __post_init__(self) -> None:
        amounts = (self.workers, self.slurm_jobs, self.visit_timeout_s, self.worker_wait_s)
        if any(amount is not None and not amount > 0 for amount in amounts):
            raise UsageError("workers, Slurm jobs and the times allowed must be above 0")
        if self.scheduler and (self.workers or self.slurm_jobs):
            raise UsageError("--scheduler takes the workers that it has: leave out --workers and --slurm")

    @property
    def is_local(self) -> bool:
        return not self.scheduler and not self.slurm_jobs
