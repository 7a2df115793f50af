"""A worker's side of the store: fetching a visit's scans, and keeping what became of it."""

from dataclasses import replace

import numpy as np

from cohort.execution.jobs import Job
from cohort.kernels.values import Derived, Scan, VisitError
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
from cohort.storage.files import is_remote
from cohort.storage.inputs.sources import CONTESTED
from cohort.storage.store.folder import MARKER, Store
from cohort.storage.store.records import Record, Status
from cohort.storage.store.visit_zarr import StoredVisit, write_visit


def check_reachable(store: Store) -> None:
    if not (store.root / MARKER).exists():
        raise UsageError(f"a worker can't see {store.root}: workers need the same paths as this machine")


def fetch(job: Job, store: Store) -> Scan:
    path = store.zarr_path(job.record.name)
    if not job.source:
        return StoredVisit(path).scan()
    scan = job.source.read()
    if not ((job.stored_from or job.keeps_views) and path.exists()):
        return scan
    stored = StoredVisit(path)
    if job.stored_from and is_another_scan(scan, stored):
        raise VisitError(
            CONTESTED,
            f"{job.source.location} isn't the scan stored from {job.stored_from}; "
            f"rename it, or delete {path} to replace that",
        )
    if job.keeps_views and not scan.long_axes:
        return replace(scan, long_axes=stored.long_axes())
    return scan


def is_another_scan(scan: Scan, stored: StoredVisit) -> bool:
    """A stack that joins stored long-axis views has nothing to be compared with."""
    if scan.short_axis is not None:
        return stored.has_short_axis and not np.array_equal(stored.array("image"), scan.short_axis.pixels)
    given = [view.pixels for view in scan.long_axes]
    return not stored.has_short_axis and not all(
        any(np.array_equal(view.pixels, pixels) for pixels in given) for view in stored.long_axes()
    )


def keep(
    store: Store,
    record: Record,
    scan: Scan | None,
    derived: Derived | None,
    timed: Stopwatch,
    is_as_stored: bool = False,
) -> Status:
    """The record goes last: until it is written, the visit counts as not done.

    is_as_stored: whether the scan was read from the visit's Zarr, whose images then needn't be written again.
    """
    earlier = store.read_record(record.name)
    if scan is None:
        record = record.keeping_scans_of(earlier)
    else:
        if earlier:
            store.write_record(replace(earlier, method=""))  # Its masks are about to go.
        about = {"subject_id": record.subject_id, "visit": record.visit, "method": record.method}
        read_from = store.zarr_path(record.name) if is_as_stored and not is_remote(store.root) else None
        with timed("store"), store.publishing(record.name) as draft:
            write_visit(draft, scan, derived, about, read_from)
        record = replace(record, stored=True)
    store.write_record(replace(record, core_seconds=dict(timed.core_seconds)))
    return record.status


def ingest_visit(job: Job, store: Store) -> Status:
    check_reachable(store)
    record, scan, timed = replace(job.record, status="ingested"), None, Stopwatch()
    try:
        with timed("read"):
            scan = fetch(job, store)
    except Exception as error:
        record = record.failed_with(error)
    return keep(store, record, scan, None, timed)
