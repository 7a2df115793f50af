"""`cohort ranges`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cohort.api.stored_ranges import (
    publish,
    ranges_of,
)
from cohort.reports.statistics.ranges import Ranges, compute_ranges
from cohort.reports.statistics.selection import DECADES, Options
from cohort.storage.covariates.people import read_covariates, save_covariates
from cohort.storage.errors import UsageError
from cohort.storage.export.csv import write_csv
from cohort.storage.files import PathLike, location
from cohort.storage.store.folder import Store
from cohort.storage.tables.index_tables import measured_in_table
from cohort.storage.tables.parquet import write_arrow
from cohort.storage.tables.range_columns import RANGES

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    pass


def write_beside(found: Ranges, output: Path) -> None:
    """The ranges as `output`, and each other table that has rows as `<output>_<table>`."""
    for name, table in found.arrow.items():
        path = output if name == RANGES.name else output.with_stem(f"{output.stem}_{name}")
        if path != output and not len(table):
            path.unlink(missing_ok=True)
        elif output.suffix.lower() == ".csv":
            write_csv(table.to_batches(), table.schema, path)
        else:
            write_arrow(table, path)


def ranges(
    source: PathLike,
    *,
    covariates: PathLike | None = None,
    output: PathLike | None = None,
    by: str | Sequence[str] = (),
    where: str | None = None,
    age_bands: Sequence[int] | None = None,
) -> Ranges:
    """Reference ranges of an output folder, or of any table of indices. docs/ranges.md gives the rules.

    Without `output`, a folder keeps the tables, covariates and options, and a table's ranges aren't written.
    """
    options = Options((by,) if isinstance(by, str) else tuple(by), where, tuple(age_bands or DECADES))
    path, target = location(source), location(output) if output else None
    if target and target.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"{target} must end in .parquet or .csv")
    if target and target.resolve() in (path.resolve(), covariates and location(covariates).resolve()):
        raise UsageError(f"{target} is both input and output: choose another name")
    given = read_covariates(location(covariates)) if covariates else None
    if not path.is_dir():
        found = compute_ranges(measured_in_table(path, True), [given] if given else [], options)
    elif target:
        found = ranges_of(Store.open(path), given, options)
    else:
        with (store := Store.open(path)).locked():
            found = ranges_of(store, given, options)
            if given:
                save_covariates(store, given)
            publish(store, found)
    if target:
        write_beside(found, target)
    return found
