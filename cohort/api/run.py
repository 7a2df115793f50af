"""`cohort run` and `cohort ingest`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from cohort.api.results import Tally, tally
from cohort.api.withdraw import remove_participants
from cohort.execution.compute import VISIT_TIMEOUT_S, Compute
from cohort.execution.jobs import Job, plan_ingest, plan_jobs
from cohort.pipeline.settings import Settings
from cohort.storage.files import PathLike, is_remote, location
from cohort.storage.inputs.discovery import discover
from cohort.storage.store.folder import Store
from cohort.storage.store.progress import reporting

if TYPE_CHECKING:
    from cohort.execution.dispatch import Task

LOG_INTERVAL_S = 30
Inputs = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Outcome:
    """`tally` covers all of OUT; `measured` visits were done by this call; `skipped` is (path, why)."""

    tally: Tally
    measured: int
    skipped: list[tuple[Path, str]]
    messages: list[str]


def excluded_ids(exclude: PathLike | None) -> list[str]:
    if not exclude:
        return []
    from cohort.storage.covariates.id_lists import read_ids

    return read_ids(Path(exclude))


def run(
    inputs: Inputs,
    out: PathLike,
    *,
    covariates: PathLike | None = None,
    exclude: PathLike | None = None,
    models: PathLike | None = None,
    impute: bool = True,
    masks: PathLike | None = None,
    mask_labels: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    slurm_jobs: int | None = None,
    visit_timeout_s: float = VISIT_TIMEOUT_S,
    progress: bool = True,
) -> Outcome:
    """Measure every visit under `inputs` that `out` doesn't hold yet, and write `out/tables`.

    A script that calls this needs an `if __name__ == "__main__":` guard: workers import it.
    """
    compute = Compute(workers, scheduler, slurm_jobs, visit_timeout_s)
    settings = Settings.of(models, device, precision, impute, masks, mask_labels)
    if covariates:
        from cohort.storage.covariates.people import read_covariates

        read_covariates(Path(covariates))  # A bad file must stop the run now, not after a day's work.
    excluded, found, provenance = (
        excluded_ids(exclude),
        discover(inputs, location(out)),
        settings.provenance(),
    )
    store = Store.create(out) if inputs else Store.open(out)
    with store.locked():
        remove_participants(store, excluded, (source.subject_id for source in found.sources))
        if jobs := plan_jobs(found.sources, store, provenance["method"], settings.masks):
            from cohort.execution.dispatch import measure_task

            work(jobs, measure_task, store, settings, compute, progress)
        from cohort.api.stored_ranges import refresh
        from cohort.storage.tables.from_records import write_tables

        store.describe(provenance)
        counted = Tally()
        write_tables(store, map(counted.add, store.records()))
        return Outcome(
            counted, len(jobs), found.skipped, refresh(store, Path(covariates) if covariates else None)
        )


def ingest(
    inputs: Inputs,
    out: PathLike,
    *,
    exclude: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    slurm_jobs: int | None = None,
    visit_timeout_s: float = VISIT_TIMEOUT_S,
    progress: bool = True,
) -> Outcome:
    """Convert new and changed visits to Zarr without analysing them. `run` then needs no other input."""
    from cohort.execution.dispatch import ingest_task

    compute = Compute(workers, scheduler, slurm_jobs, visit_timeout_s)
    excluded, found, store = excluded_ids(exclude), discover(inputs, location(out)), Store.create(out)
    with store.locked():
        remove_participants(store, excluded, (source.subject_id for source in found.sources))
        if jobs := plan_ingest(found.sources, store):
            work(jobs, ingest_task, store, Settings(device="cpu"), compute, progress)
        return Outcome(tally(store), len(jobs), found.skipped, [])


def work(
    jobs: list[Job], task: "Task", store: Store, settings: Settings, compute: Compute, progress: bool
) -> None:
    from cohort.execution.cluster import connect
    from cohort.execution.dispatch import Context, run_jobs

    interval_s = 0.2 if sys.stderr.isatty() else LOG_INTERVAL_S
    shared_folder = Path(".cohort-slurm").absolute() if is_remote(store.root) else store.staging

    def count_workers() -> int:
        count = len(client.nthreads())
        bar.set_description_str(
            "" if count else "waiting for workers", refresh=not count and sys.stderr.isatty()
        )
        return count

    with (
        connect(compute, settings.device, len(jobs), shared_folder) as client,
        tqdm(
            total=len(jobs), unit="visit", disable=not progress, mininterval=interval_s, smoothing=0.05
        ) as bar,
        reporting(store, len(jobs), count_workers) as counts,
    ):
        for status in run_jobs(client, jobs, Context(store, settings, compute.visit_timeout_s), task):
            counts[status] += 1
            bar.set_postfix(+counts, refresh=False)
            bar.update()
