"""What a worker does for one visit. Pixels go from the input to the store and never through Dask."""

from dataclasses import replace

import torch

from cohort.jobs import Job
from cohort.method import Settings
from cohort.models import load_models
from cohort.pipeline import analyse
from cohort.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
from cohort.storage.records import Status, failure
from cohort.storage.sources import as_text
from cohort.storage.store import MARKER, Store
from cohort.storage.visit_zarr import StoredVisit, write_visit


def measure_visit(job: Job, store: Store, settings: Settings, worker_index: int) -> Status:
    """A fault of the visit goes in its record. One of set-up or writing is raised, and ends the run."""
    if not (store.root / MARKER).exists():
        raise UsageError(f"a worker can't see {store.root}: workers need the same paths as this machine")
    torch.set_num_threads(1)  # Visits run side by side, which scales better than threads within one.
    models = load_models(settings, job.record.method, worker_index)
    record, scan, masks, timed = job.record, None, None, Stopwatch()
    try:
        with timed("read"):
            scan = job.source.read() if job.source else StoredVisit(store.zarr_path(record.name)).scan()
        analysis = analyse(scan, models, timed)
        masks, reasons = analysis.masks, [as_text(doubt) for doubt in analysis.doubts]
        status: Status = "flagged" if reasons else "ok"
        record = replace(record, status=status, reasons=reasons, indices=analysis.indices, rows=analysis.rows)
    except Exception as error:
        record = replace(record, **failure(error))
    if scan is not None:
        if earlier := store.read_record(record.name):
            store.write_record(replace(earlier, method=""))  # Its masks are about to go.
        about = {"subject_id": record.subject_id, "visit": record.visit, "method": record.method}
        with timed("store"), store.publishing(record.name) as draft:
            write_visit(draft, scan, masks, about)
        record = replace(record, stored=True)
    store.write_record(replace(record, core_seconds=dict(timed.core_seconds)))
    return record.status
