"""Where the visits run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cohort.storage.errors import UsageError

if TYPE_CHECKING:
    pass

VISIT_TIMEOUT_S = 300.0


@dataclass(frozen=True)
class Compute:
    """Where the visits run. With `slurm_jobs`, `workers` counts those of each job."""

    workers: int | None = None
    scheduler: str | None = None
    slurm_jobs: int | None = None
    visit_timeout_s: float = VISIT_TIMEOUT_S

    def __post_init__(self) -> None:
        if any(
            count is not None and not count > 0
            for count in (self.workers, self.slurm_jobs, self.visit_timeout_s)
        ):
            raise UsageError("workers, Slurm jobs and the time allowed for a visit must be above 0")
        if self.scheduler and (self.workers or self.slurm_jobs):
            raise UsageError("--scheduler takes the workers that it has: leave out --workers and --slurm")
