"""What a worker does for one visit. Pixels go from the input to the store, never through the scheduler."""

import gc
from dataclasses import replace
from functools import cache

import torch

from cohort.execution.corrected_visit import Proposal
from cohort.execution.jobs import Job
from cohort.execution.offload import offload_for_visit
from cohort.execution.visit_storage import check_reachable, fetch, keep
from cohort.kernels.segmentation.labelling import label_crop
from cohort.kernels.values import Derived, Scan
from cohort.pipeline.analyse import analyse
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
from cohort.storage.store.corrections import read_history
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record, Status


@cache
def freeze_heap() -> None:
    """Once the models are loaded. Else the collector walks all of torch in each visit, and again at exit."""
    gc.freeze()


def measured(
    record: Record,
    scan: Scan,
    proposal: Proposal,
    settings: Settings,
    timed: Stopwatch,
    worker_index: int = 0,
    offload: bool = False,
) -> tuple[Record, Derived | None]:
    """Fill in an empty record. A fault of the visit goes in it; one of the set-up is raised."""
    remote = offload_for_visit(settings, record.method) if offload else None
    models = remote.models if remote else load_models(settings, record.method, worker_index)
    record = replace(record, correction=proposal.history.id)
    try:
        correction, doubts = proposal.for_pipeline(scan)
        steps = Steps(models, timed, settings.impute, remote.label if remote else label_crop, correction)
        analysis = analyse(scan, replace(steps, ed_is_first_frame=settings.ed == "first"))
    except UsageError:
        raise
    except Exception as error:
        return record.failed_with(error), None
    findings = [*analysis.findings, *doubts]
    is_all_drawn = correction.masks is not None and correction.masks.any((0, 2, 3)).all()
    indices = analysis.indices | ({} if is_all_drawn else (remote or models.segmenter).about)
    status: Status = "flagged" if any(each.severity == "doubt" for each in findings) else "ok"
    record = replace(record, status=status, findings=findings, indices=indices, rows=analysis.rows)
    return record, analysis.derived


def measure_visit(
    job: Job, store: Store, settings: Settings, worker_index: int = 0, offload: bool = False
) -> Status:
    """A fault of the visit goes in its record. One of set-up or writing is raised, and ends the run."""
    check_reachable(store)
    torch.set_num_threads(1)  # Visits run side by side, which scales better than threads within one.
    record, scan, derived, timed = job.record, None, None, Stopwatch()
    proposal = Proposal(store, record.name, read_history(store, record.name))
    try:
        with timed("read"):
            scan = fetch(job, store)
            if job.given_mask:
                proposal = proposal.with_given_mask(job.given_mask, scan)
    except UsageError:
        raise
    except Exception as error:
        record = replace(record, correction=proposal.history.id).failed_with(error)
    else:
        record, derived = measured(record, scan, proposal, settings, timed, worker_index, offload)
        freeze_heap()
    if job.given_mask and record.has_values:
        proposal.save()
    elif job.given_mask and scan:
        # The mask is to blame. The stored masks stay, and the next run without it measures the visit again.
        record = replace(record, retry=True)
        earlier = store.read_record(record.name)
        scan = None if earlier and earlier.stored else scan
    return keep(store, record, scan, derived, timed, is_as_stored=job.source is None)
