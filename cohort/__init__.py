"""Cine cardiac MR of a whole cohort in, one table of ventricular indices out.

The API loads on first use, so that importing `cohort` waits for neither torch nor Dask.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cohort.demonstration import demo as demo
    from cohort.evaluation import evaluate as evaluate
    from cohort.exporting import export as export
    from cohort.gpu_check import check_gpu as check_gpu
    from cohort.publishing import compare as compare
    from cohort.publishing import dashboard as dashboard
    from cohort.publishing import ranges as ranges
    from cohort.publishing import report as report
    from cohort.rehearsal import dry_run as dry_run
    from cohort.results import open_visit as open_visit
    from cohort.results import read_table as read_table
    from cohort.results import status as status
    from cohort.running import ingest as ingest
    from cohort.running import run as run
    from cohort.storage.errors import UsageError as UsageError
    from cohort.training import pack as pack
    from cohort.training import train as train
    from cohort.withdrawal import withdraw as withdraw

MODULES = {
    "UsageError": "storage.errors",
    "compare": "publishing",
    "dashboard": "publishing",
    "check_gpu": "gpu_check",
    "ingest": "running",
    "demo": "demonstration",
    "dry_run": "rehearsal",
    "evaluate": "evaluation",
    "export": "exporting",
    "open_visit": "results",
    "pack": "training",
    "ranges": "publishing",
    "read_table": "results",
    "report": "publishing",
    "run": "running",
    "status": "results",
    "train": "training",
    "withdraw": "withdrawal",
}
__all__ = list(MODULES)


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module 'cohort' has no attribute {name!r}")
    return getattr(import_module(f"cohort.{MODULES[name]}"), name)
