"""Keeping an output folder's ranges and report in step with its visits."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from cohort.reports.statistics.disclosure import Shareable, shareable
from cohort.reports.statistics.ranges import Ranges, compute_ranges
from cohort.reports.statistics.selection import Options
from cohort.storage.covariates.people import Covariates, read_covariates, save_covariates, saved_covariates
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import forget_reviews
from cohort.storage.tables.index_tables import measured_in_store
from cohort.storage.tables.parquet import about_table, read_arrow, write_arrow
from cohort.storage.tables.range_columns import RANGES, Z_SCORES

if TYPE_CHECKING:  # Imported where used: every run ends in this module, and these are slow to load.
    pass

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
    from cohort.reports.pages.report import write_report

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
