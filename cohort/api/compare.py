"""`cohort compare`."""

from typing import TYPE_CHECKING

from cohort.storage.files import PathLike, location
from cohort.storage.tables.index_tables import read_measured

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    from cohort.reports.statistics.agreement import Comparison


def compare(first: PathLike, second: PathLike, *, output: PathLike | None = None) -> "Comparison":
    """Agreement of two tables or output folders. `output` is a folder for the page, the CSV and the figures."""
    from cohort.reports.statistics.agreement import compare_visits

    paths = location(first), location(second)
    one, other = (read_measured(path, with_covariates=False) for path in paths)
    comparison = compare_visits(one.visits, other.visits)
    comparison.messages[:0] = one.messages + other.messages
    if output:
        from cohort.reports.pages.comparison import write_comparison

        write_comparison(comparison, (str(first), str(second)), location(output))
    return comparison
