"""`cohort.dashboard`."""

from typing import TYPE_CHECKING

from cohort.api.stored_ranges import refresh
from cohort.storage.files import PathLike
from cohort.storage.store.folder import Store

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    from cohort.reports.dashboard.board import Dashboard


def dashboard(out: PathLike) -> "Dashboard":
    """In Jupyter: watch a run that was started anywhere, and review its visits. See docs/dashboard.md."""
    from cohort.reports.dashboard.board import Dashboard

    store = Store.open(out)

    def update_ranges() -> str:
        with store.locked():
            return ". ".join(["The ranges are up to date", *refresh(store)])

    return Dashboard(store, update_ranges)
