"""`cohort run`."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cohort.jobs import Job, plan_jobs
from cohort.method import Settings
from cohort.results import PathLike, Tally, tally
from cohort.storage.discovery import discover
from cohort.storage.errors import UsageError
from cohort.storage.store import Store

LOG_INTERVAL_S = 30


@dataclass(frozen=True)
class Outcome:
    """`tally` covers the whole table; `measured` visits were done by this run; `skipped` is (path, why)."""

    tally: Tally
    measured: int
    skipped: list[tuple[Path, str]]


def run(
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    models: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    scheduler: str | None = None,
    progress: bool = True,
) -> Outcome:
    """Measure every visit under `inputs` that `out` doesn't hold yet, and write `out/tables`.

    A script that calls this needs an `if __name__ == "__main__":` guard: workers import it.
    """
    from cohort.storage.tables import write_tables

    if workers is not None and (workers < 1 or scheduler):
        raise UsageError(
            "workers must be 1 or more, and can't be set for a scheduler that is already running"
        )
    settings = Settings(Path(models).absolute() if models else None, device, precision)
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if any(path.resolve() == Path(out).resolve() for path in paths):
        raise UsageError(f"{out} is both input and output: choose another output folder")
    found = discover(paths)
    provenance = settings.provenance()
    store = Store.create(Path(out))
    with store.locked():
        jobs = plan_jobs(found.sources, store, provenance["method"])
        if jobs:
            measure(jobs, store, settings, workers, scheduler, progress)
        store.describe(provenance)
        write_tables(store)
        return Outcome(tally(store), len(jobs), found.skipped)


def measure(
    jobs: list[Job],
    store: Store,
    settings: Settings,
    workers: int | None,
    scheduler: str | None,
    progress: bool,
) -> None:
    # Imported here, so that a run with nothing to do doesn't wait for Dask.
    from cohort.cluster import allowed_workers, local_client, remote_client
    from cohort.graph import run_jobs

    counts: Counter[str] = Counter()
    interval_s = 0.2 if sys.stderr.isatty() else LOG_INTERVAL_S
    with (
        remote_client(scheduler)
        if scheduler
        else local_client(min(len(jobs), workers or allowed_workers())) as client,
        tqdm(
            total=len(jobs), unit="visit", disable=not progress, mininterval=interval_s, smoothing=0.05
        ) as bar,
    ):
        for status in run_jobs(client, jobs, store, settings):
            counts[status] += 1
            bar.set_postfix(counts, refresh=False)
            bar.update()
