"""`cohort run` and `cohort ingest`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from cohort.api.results import Tally, tally
from cohort.api.withdraw import remove_participants
from cohort.execution.compute import VISIT_TIMEOUT_S, Compute
from cohort.execution.fork_server import FOR_INGEST, FOR_MEASURING, start_fork_server
from cohort.execution.jobs import Job, plan_ingest, plan_jobs
from cohort.pipeline.settings import Settings
from cohort.storage.files import PathLike, is_remote, location
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.stored_names import forget_outdated_failures
from cohort.storage.store.folder import MARKER, Store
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


def last_run(out: PathLike) -> dict[str, Any]:
    """Its provenance; nothing where `out` is new."""
    return Store.open(out).about() if (location(out) / MARKER).exists() else {}


def run(
    inputs: Inputs,
    out: PathLike,
    *,
    covariates: PathLike | None = None,
    exclude: PathLike | None = None,
    models: PathLike | None = None,
    impute: bool | None = None,
    masks: PathLike | None = None,
    mask_labels: str | None = None,
    device: str = "auto",
    precision: str | None = None,
    ed: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    slurm_jobs: int | None = None,
    visit_timeout_s: float = VISIT_TIMEOUT_S,
    worker_wait_s: float | None = None,
    progress: bool = True,
) -> Outcome:
    """Measure every visit under `inputs` that `out` doesn't hold yet, and write `out/tables`.

    A script that calls this needs an `if __name__ == "__main__":` guard: workers import it.

    Args:
        inputs: Folders, zip archives, NIfTI cines or `s3://` URLs. With an empty list, only the visits
            that `out` already holds are considered.
        out: The output folder, on disk or S3. It is made if it is absent.
        covariates: A table of sex, age, height and weight, for the reference ranges.
        exclude: A file of participant IDs, one a line, to remove from `out` and keep out of it.
        models: A folder of weights from `train`. A model that it lacks is taken from the package.
            By default as in the last run on `out`; "shipped" goes back to the package's weights.
        impute: Whether to complete a stack that lacks its base or apex. If not, such a visit is flagged.
            By default as in the last run on `out`, or else True.
        masks: A folder with `<visit>/seg_sa.nii.gz` or `seg_la_4ch.nii.gz` and its kin, which become corrections.
        mask_labels: How those masks number their labels, such as "lv=1,myocardium=2,rv=3".
        device: "cpu", "cuda", or "auto" for CUDA where torch can use a GPU.
        precision: "float32", "bfloat16", "int8", or "auto" for int8 on a CPU and bfloat16 on a GPU that has it.
            By default as in the last run on `out`, or else "auto".
        ed: Which frame is end-diastole: that of the "largest" LV, or the "first".
            By default as in the last run on `out`, or else "largest".
        workers: How many visits run side by side; by default as many as cores and memory allow.
            With `slurm_jobs`, how many in each job; by default 8.
        scheduler: The address of a running Dask scheduler, to use its workers.
        slurm_jobs: How many Slurm jobs of workers to keep going.
        visit_timeout_s: Seconds after which a visit is stopped and recorded as failed.
        worker_wait_s: Seconds that the run may be without workers before it raises `TimeoutError`.
            By default 60 on this machine, 600 with `scheduler`, and on Slurm as long as jobs are queued.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The counts for all of `out`, how many visits this call measured, and the inputs that it skipped.
    """
    compute = Compute(workers, scheduler, slurm_jobs, visit_timeout_s, worker_wait_s)
    settings = Settings.of(models, device, precision, impute, masks, mask_labels, ed, last_run(out))
    if inputs and compute.is_local and not (location(out) / MARKER).exists():
        start_fork_server(FOR_MEASURING)  # A first run has visits to measure, so torch may as well load now.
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
        removal = remove_participants(store, excluded, (source.identity for source in found.sources))
        forget_outdated_failures(found, store)
        jobs = plan_jobs(found.sources, store, provenance["method"], settings.masks)
        if jobs and compute.is_local:
            start_fork_server(FOR_MEASURING)
        # These are slow to import, and so is torch in that server: the two happen side by side.
        from cohort.api.stored_ranges import refresh
        from cohort.storage.tables.amend import check_tables
        from cohort.storage.tables.from_records import write_tables

        check_tables(store)
        if "method" not in store.about():  # So that a first run, if it is stopped, goes on as it began.
            store.describe({name: provenance[name] for name in ("settings", "models_folder")})
        if jobs:
            from cohort.execution.dispatch import measure_task

            work(jobs, measure_task, store, settings, compute, progress)
        store.describe(provenance)
        counted = Tally()
        write_tables(store, map(counted.add, store.records()))
        messages = removal.messages + (settings.masks.notes(store.names()) if settings.masks else [])
        if options := settings.unusual_options():
            messages.append(f"Measured with {' '.join(options)}, as later runs on this folder will be")
        messages += refresh(store, Path(covariates) if covariates else None)
        return Outcome(counted, len(jobs), found.skipped, messages)


def ingest(
    inputs: Inputs,
    out: PathLike,
    *,
    exclude: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    slurm_jobs: int | None = None,
    visit_timeout_s: float = VISIT_TIMEOUT_S,
    worker_wait_s: float | None = None,
    progress: bool = True,
) -> Outcome:
    """Convert new and changed visits to Zarr without analysing them. `run` then needs no other input.

    Args:
        inputs: Folders, zip archives, NIfTI cines or `s3://` URLs.
        out: The output folder, on disk or S3. It is made if it is absent.
        exclude: A file of participant IDs, one a line, to remove from `out` and keep out of it.
        workers: How many visits are converted side by side, as in `run`.
        scheduler: The address of a running Dask scheduler, to use its workers.
        slurm_jobs: How many Slurm jobs of workers to keep going.
        visit_timeout_s: Seconds after which a visit is stopped and recorded as failed.
        worker_wait_s: Seconds that the conversion may be without workers, as in `run`.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The counts for all of `out`, how many visits this call converted, and the inputs that it skipped.
    """
    compute = Compute(workers, scheduler, slurm_jobs, visit_timeout_s, worker_wait_s)
    excluded, found, store = excluded_ids(exclude), discover(inputs, location(out)), Store.create(out)
    with store.locked():
        removal = remove_participants(store, excluded, (source.identity for source in found.sources))
        if jobs := plan_ingest(found.sources, store):
            if compute.is_local:
                start_fork_server(FOR_INGEST)
            from cohort.execution.dispatch import ingest_task

            work(jobs, ingest_task, store, Settings(device="cpu"), compute, progress)
        return Outcome(tally(store), len(jobs), found.skipped, removal.messages)


def work(
    jobs: list[Job], task: "Task", store: Store, settings: Settings, compute: Compute, progress: bool
) -> None:
    from cohort.execution.connect import connect
    from cohort.execution.dispatch import Context, run_jobs

    interval_s = 0.2 if sys.stderr.isatty() else LOG_INTERVAL_S
    shared_folder = Path(".cohort-slurm").absolute() if is_remote(store.root) else store.staging

    def count_workers() -> int:
        count = len(cluster.client.nthreads()) if cluster.client.status == "running" else 0
        bar.set_description_str(
            "" if count else "waiting for workers", refresh=not count and sys.stderr.isatty()
        )
        return count

    with (
        connect(compute, settings.device, len(jobs), shared_folder) as cluster,
        tqdm(
            total=len(jobs), unit="visit", disable=not progress, mininterval=interval_s, smoothing=0.05
        ) as bar,
        reporting(store, len(jobs), count_workers) as counts,
    ):
        for status in run_jobs(cluster, jobs, Context(store, settings, compute.visit_timeout_s), task):
            counts[status] += 1
            bar.set_postfix(+counts, refresh=False)
            bar.update()
