"""A worker's side of the store: fetching a visit's scans, and keeping what became of it."""

from dataclasses import replace

import numpy as np

from cohort.execution.jobs import Job
from cohort.kernels.values import Derived, Scan, VisitError
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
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
    if (
        job.stored_from
        and path.exists()
        and not np.array_equal(StoredVisit(path).array("image"), scan.short_axis.pixels)
    ):
        raise VisitError(
            CONTESTED,
            f"{job.source.location} isn't the scan stored from {job.stored_from}; "
            f"rename it, or delete {path} to replace that",
        )
    return scan


def keep(
    store: Store, record: Record, scan: Scan | None, derived: Derived | None, timed: Stopwatch
) -> Status:
    """The record goes last: until it is written, the visit counts as not done."""
    earlier = store.read_record(record.name)
    if scan is None:
        record = record.keeping_scans_of(earlier)
    else:
        if earlier:
            store.write_record(replace(earlier, method=""))  # Its masks are about to go.
        about = {"subject_id": record.subject_id, "visit": record.visit, "method": record.method}
        with timed("store"), store.publishing(record.name) as draft:
            write_visit(draft, scan, derived, about)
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
