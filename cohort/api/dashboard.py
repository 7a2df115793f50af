"""`cohort.dashboard`."""

from typing import TYPE_CHECKING, Any

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike
from cohort.storage.store.corrections import login_name
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record

if TYPE_CHECKING:  # Imported where used: widgets, statistics and the pipeline are slow to load.
    from cohort.reports.dashboard.board import Dashboard


def dashboard(out: PathLike, *, reviewer: str | None = None) -> "Dashboard":
    """In Jupyter: watch a run that was started anywhere, and review its visits. See docs/dashboard.md.

    Args:
        out: the output folder of `cohort run`.
        reviewer: the name kept with each decision and correction. By default, your login name.
    """
    from cohort.reports.dashboard.board import Dashboard
    from cohort.storage.store.live import read_progress

    store, who = Store.open(out), reviewer or login_name()

    def update_ranges() -> str:
        from cohort.api.stored_ranges import refresh

        with store.locked():
            if not store.table_path("indices").exists():
                raise UsageError("there are no tables until a run has finished")
            outcome, progress = "The ranges are up to date", read_progress(store)
            if progress and progress.state != "finished":
                outcome += " with the decisions, but lack the visits of the run that didn't finish"
            return ". ".join([outcome, *refresh(store)])

    def correct_visit(record: Record, change: dict[str, Any]) -> list[str]:
        from cohort.api.correct import correct

        return list(correct(store.root, record.subject_id, record.visit, reviewer=who, **change).messages)

    return Dashboard(store, who, update_ranges, correct_visit)
