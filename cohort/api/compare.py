"""`cohort compare`."""

from collections.abc import Sequence

from cohort.reports.statistics.agreement import Comparison, compare_visits
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location
from cohort.storage.tables.index_tables import read_measured


def compare(
    first: PathLike,
    second: PathLike | None = None,
    *,
    output: PathLike | None = None,
    visits: int | Sequence[int] | None = None,
    acquired: bool = False,
) -> Comparison:
    """Agreement between two tables of indices, or between two visits of the same people. See docs/compare.md.

    Args:
        first: The reference: an output folder, or any table of indices.
        second: What is compared with it. Left out, it is another visit from `first`.
        output: A folder for the page, the CSV files and the figures. Without it, nothing is written.
        visits: The visit to take from the first and from the second, such as (2, 3), or one for both.
            Left out, a visit pairs only with the same visit.
        acquired: Use the values from acquired slices alone, as a tool that imputes nothing measures them.

    Returns:
        The statistics as `.table`, the pairs that differ most as `.disagreements`, and `.messages`.
    """
    numbers = [visits] if isinstance(visits, int) else list(visits or ())
    if len(numbers) > 2:
        raise UsageError("--visits takes one visit, or two such as 2,3")
    if second is None and len(set(numbers)) < 2:
        raise UsageError("give a second table, or two visits of the first: --visits 2,3")
    one = read_measured(location(first))
    other = one if second is None else read_measured(location(second))
    if one is other and one.visits["visit"].isna().all():
        raise UsageError(f"{first} has no `visit` column, so it has no two visits to compare")
    pair = (numbers[0], numbers[-1]) if numbers else None
    comparison = compare_visits(one, other, pair, acquired)
    if output:
        from cohort.reports.pages.comparison import write_comparison

        names = [str(first), str(second or first)]
        if pair:
            names = [f"{name}, visit {visit}" for name, visit in zip(names, pair, strict=True)]
        write_comparison(comparison, names, acquired, location(output))
    return comparison
