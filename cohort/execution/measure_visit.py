"""What a worker does for one visit. Pixels go from the input to the store, never through the scheduler."""

import gc
from dataclasses import replace
from functools import cache

import torch

from cohort.execution.jobs import Job
from cohort.execution.offload import Offload
from cohort.execution.visit_storage import check_reachable, fetch, keep
from cohort.kernels.segmentation.labelling import label_crop
from cohort.kernels.values import Correction
from cohort.pipeline.analyse import analyse
from cohort.pipeline.models import load_models
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.pipeline.stopwatch import Stopwatch
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Status


@cache
def freeze_heap() -> None:
    """Once the models are loaded. Else the collector walks all of torch in each visit, and again at exit."""
    gc.freeze()


def measure_visit(
    job: Job, store: Store, settings: Settings, worker_index: int = 0, offload: bool = False
) -> Status:
    """A fault of the visit goes in its record. One of set-up or writing is raised, and ends the run."""
    check_reachable(store)
    torch.set_num_threads(1)  # Visits run side by side, which scales better than threads within one.
    record, scan, derived, timed = job.record, None, None, Stopwatch()
    models = load_models(
        replace(settings, device="cpu") if offload else settings, record.method, worker_index
    )
    freeze_heap()
    remote = Offload(settings, record.method) if offload else None
    try:
        with timed("read"):
            scan = fetch(job, store)
            given = settings.masks.read(record.name, scan.short_axis) if settings.masks else None
        analysis = analyse(
            scan, Steps(models, timed, settings.impute, remote or label_crop, Correction(masks=given))
        )
        derived, findings = analysis.derived, analysis.findings
        indices = analysis.indices | ({} if settings.masks else (remote or models.segmenter).about)
        status: Status = "flagged" if any(each.severity == "doubt" for each in findings) else "ok"
        record = replace(record, status=status, findings=findings, indices=indices, rows=analysis.rows)
    except UsageError:
        raise
    except Exception as error:
        record = record.failed_with(error)
    return keep(store, record, scan, derived, timed)
