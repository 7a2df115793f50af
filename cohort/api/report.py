"""`cohort report`."""

from pathlib import Path
from typing import TYPE_CHECKING

from cohort.api.stored_ranges import REPORT, draw_report, publish, ranges_of, saved_options
from cohort.reports.statistics.disclosure import shareable
from cohort.storage.files import PathLike
from cohort.storage.store.folder import Store

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    pass


def report(out: PathLike) -> Path:
    """Bring the ranges up to date, and write `out/report.html` with its figures in `out/report_figures`."""
    with (store := Store.open(out)).locked():
        found = ranges_of(store, None, saved_options(store))
        (path := store.root / REPORT).unlink(missing_ok=True)
        publish(store, found)
        draw_report(shareable(found), path)
    return path
