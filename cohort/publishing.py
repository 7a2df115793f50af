"""From the tables to a paper: `cohort ranges`, `report` and `compare`, and the dashboard."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from cohort.reports.disclosure import Shareable, shareable
from cohort.reports.ranges import Ranges, compute_ranges
from cohort.reports.selection import DECADES, Options
from cohort.storage.covariates import Covariates, read_covariates, save_covariates, saved_covariates
from cohort.storage.csv_export import write_csv
from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location
from cohort.storage.frames import about_table, read_arrow, write_arrow
from cohort.storage.index_tables import measured_in_store, measured_in_table, read_measured
from cohort.storage.range_columns import RANGES, Z_SCORES
from cohort.storage.reviews import forget_reviews
from cohort.storage.store import Store

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    from cohort.reports.agreement import Comparison
    from cohort.reports.dashboard.board import Dashboard

REPORT = "report.html"
STAMP = '<meta name="cohort-report"'


def saved_options(store: Store) -> Options:
    """Those of the ranges that the store holds."""
    path = store.table_path(RANGES.name)
    if not path.exists():
        return Options()
    saved = about_table(path)["ranges"]
    return Options(tuple(saved["by"]), saved["where"], tuple(saved["age_bands"]))


def ranges_of(store: Store, given: Covariates | None, options: Options) -> Ranges:
    covariates = given or saved_covariates(store)
    return compute_ranges(measured_in_store(store), [covariates] if covariates else [], options)


def stamp_of(content: Shareable) -> str:
    """The report's line that tells it from a user's own file, and whether it is up to date."""
    return f'{STAMP} content="{version("cmr-cohort")} {content.digest()}">'


def read_head(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(1000)


def draw_report(content: Shareable, path: Path) -> None:
    from cohort.reports.report import write_report

    write_report(content, path, stamp_of(content))


def publish(store: Store, found: Ranges) -> None:
    """Write the tables into the locked store, and bring its report up to date if it has one."""
    for name, table in found.arrow.items():
        write_arrow(table, store.table_path(name))
    path = store.root / REPORT
    if (
        path.exists()
        and STAMP in (head := read_head(path))
        and stamp_of(content := shareable(found)) not in head
    ):
        path.unlink()  # Better none than a stale one, should drawing be interrupted.
        draw_report(content, path)


def refresh(store: Store, covariates: Path | None = None) -> list[str]:
    """Write the locked store's ranges again, with the options they had. Returns messages for the user."""
    given = read_covariates(covariates) if covariates else None
    if given:
        save_covariates(store, given)
    if not store.table_path("indices").exists():
        return []
    options = saved_options(store)
    try:
        found = ranges_of(store, given, options)
    except UsageError as error:
        if options == Options():
            raise
        found = ranges_of(store, given, Options(age_bands=options.age_bands))
        found.messages.append(f"The ranges now cover everyone: the earlier --by and --where fail, as {error}")
    publish(store, found)
    return found.messages


def forget(store: Store, subject_ids: set[str]) -> None:
    """Remove people from the saved covariates, the reviews and the z-scores."""
    saved = saved_covariates(store)
    if saved and saved.table["subject_id"].isin(subject_ids).any():
        save_covariates(store, saved, without=subject_ids)
    forget_reviews(store, subject_ids)
    if (path := store.table_path(Z_SCORES.name)).exists():
        scores = read_arrow(path)
        is_gone = pc.is_in(scores["subject_id"], pa.array(subject_ids, pa.string()))
        write_arrow(scores.filter(pc.invert(is_gone)), path)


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


def report(out: PathLike) -> Path:
    """Bring the ranges up to date, and write `out/report.html` with its figures in `out/report_figures`."""
    with (store := Store.open(out)).locked():
        found = ranges_of(store, None, saved_options(store))
        (path := store.root / REPORT).unlink(missing_ok=True)
        publish(store, found)
        draw_report(shareable(found), path)
    return path


def compare(first: PathLike, second: PathLike, *, output: PathLike | None = None) -> "Comparison":
    """Agreement of two tables or output folders. `output` is a folder for the page, the CSV and the figures."""
    from cohort.reports.agreement import compare_visits

    paths = location(first), location(second)
    one, other = (read_measured(path, with_covariates=False) for path in paths)
    comparison = compare_visits(one.visits, other.visits)
    comparison.messages[:0] = one.messages + other.messages
    if output:
        from cohort.reports.agreement_page import write_comparison

        write_comparison(comparison, (str(first), str(second)), location(output))
    return comparison


def dashboard(out: PathLike) -> "Dashboard":
    """In Jupyter: watch a run that was started anywhere, and review its visits. See docs/dashboard.md."""
    from cohort.reports.dashboard.board import Dashboard

    store = Store.open(out)

    def update_ranges() -> str:
        with store.locked():
            return ". ".join(["The ranges are up to date", *refresh(store)])

    return Dashboard(store, update_ranges)
