"""`cohort ranges`."""

from collections.abc import Sequence
from pathlib import Path

from cohort.api.range_request import Request
from cohort.api.stored_ranges import update_report
from cohort.reports.statistics.ranges import Ranges
from cohort.storage.errors import UsageError
from cohort.storage.export.csv import csv_bytes
from cohort.storage.files import PathLike, location
from cohort.storage.own_files import OwnFiles
from cohort.storage.store.folder import Store
from cohort.storage.tables.parquet import parquet_bytes
from cohort.storage.tables.range_columns import RANGES

ENCODERS = {".parquet": parquet_bytes, ".csv": csv_bytes}


def write_beside(found: Ranges, output: Path, inputs: list[Path]) -> None:
    """The ranges as `output`, and each other table that has rows as `<output>_<table>`."""
    paths = {name: output.with_stem(f"{output.stem}_{name}") for name in found.arrow} | {RANGES.name: output}
    if clash := {path.resolve() for path in paths.values()} & {path.resolve() for path in inputs}:
        raise UsageError(f"{clash.pop()} is both input and output: choose another name")
    encode, own = ENCODERS[output.suffix.lower()], OwnFiles(output.parent)
    contents = {
        paths[name].name: encode(table)
        for name, table in found.arrow.items()
        if len(table) or name == RANGES.name
    }
    own.write(contents, stale=[path.name for path in paths.values() if path.name in own.listed()])


def ranges(
    source: PathLike,
    *,
    covariates: PathLike | None = None,
    output: PathLike | None = None,
    by: str | Sequence[str] | None = None,
    where: str | None = None,
    age_bands: Sequence[int] | None = None,
    reset: bool = False,
) -> Ranges:
    """Reference ranges, phenotypes and changes. docs/ranges.md gives the rules.

    Args:
        source: An output folder, or any table of indices.
        output: A .parquet or .csv file for the ranges; the other tables go beside it. Without it, a folder
            keeps the tables, covariates and options, and a table's ranges aren't written.
        covariates: A file of sex, age, height, weight and anything else about the people. Left out, an
            output folder uses the one that it saved.
        by: Columns whose values make further strata, such as "centre".
        where: A condition that picks a healthy subset, such as "bmi < 30 and smoker == 0".
        age_bands: The first age of each group, and then the age after the last: (40, 60, 80).
        reset: Forget the saved `by`, `where` and `age_bands`. Otherwise one that is left out stays as the
            folder saved it, and an empty one is cleared.

    Returns:
        The ranges as `.table`, the other tables by name, and notes for the user as `.messages`.
    """
    request = Request(covariates, by, where, age_bands, reset)
    path, target = location(source), location(output) if output else None
    if target and target.suffix.lower() not in ENCODERS:
        raise UsageError(f"{target} must end in .parquet or .csv")
    if path.is_dir() and not target:
        with (store := Store.open(path)).locked():
            found = request.save(store)
            found.messages.extend(update_report(store, found))
        return found
    found = request.read(path)
    if target:
        write_beside(found, target, [path, *filter(None, [request.covariate_file])])
    return found
