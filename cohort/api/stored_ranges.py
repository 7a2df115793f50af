"""Keeping an output folder's ranges and report in step with its visits."""

import json
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cohort.reports.statistics.ranges import Ranges, compute_ranges
from cohort.reports.statistics.selection import Options
from cohort.storage.covariates.people import Covariates, read_covariates
from cohort.storage.covariates.saved import save_covariates, saved_covariates, widened
from cohort.storage.errors import UsageError
from cohort.storage.own_files import NotOursError, OwnFiles
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import forget_reviews
from cohort.storage.tables.index_tables import measured_in_store
from cohort.storage.tables.parquet import about_table, read_arrow, write_arrow
from cohort.storage.tables.range_columns import OF_INDIVIDUALS, RANGES

REPORT = "report.html"


def saved_options(store: Store) -> Options:
    """Those that the user last gave. The stored ranges follow them, unless they couldn't be met."""
    path = store.table_path(RANGES.name)
    if not path.exists():
        return Options()
    about = about_table(path)
    saved = about.get("unmet_ranges", about["ranges"])
    return Options(tuple(saved["by"]), saved["where"], tuple(saved["age_bands"]))


def covariates_for(store: Store, file: Path | None, options: Options) -> Covariates | None:
    """Those of the file, or else the saved ones."""
    if file:
        return read_covariates(file, options.columns)
    saved = saved_covariates(store)
    return widened(saved, options.columns) if saved else None


def ranges_of(store: Store, covariates: Covariates | None, options: Options) -> Ranges:
    return compute_ranges(measured_in_store(store), [covariates] if covariates else [], options)


def publish(store: Store, found: Ranges, unmet: Options | None = None) -> None:
    """Write the tables into the locked store. `unmet` options are kept for the day that they can be met."""
    for name, table in found.arrow.items():
        if unmet and name == RANGES.name:
            about = json.loads(table.schema.metadata[b"cohort"]) | {"unmet_ranges": asdict(unmet)}
            table = table.replace_schema_metadata({"cohort": json.dumps(about)})
        write_arrow(table, store.table_path(name))


def update_report(store: Store, found: Ranges) -> list[str]:
    """Draw the store's report again, if it has one of ours. An edited one is left, with a message."""
    path = store.root / REPORT
    if REPORT not in OwnFiles(store.root).listed() or not path.exists():
        return []
    from cohort.reports.pages.report import write_report
    from cohort.reports.statistics.disclosure import shareable

    try:
        write_report(shareable(found), path, only_if_changed=True)
    except NotOursError as error:
        return [f"The report is out of date: {error}"]
    return []


def refresh(store: Store, covariates: Path | None = None) -> list[str]:
    """Write the locked store's ranges again, with the options they had. Returns messages for the user."""
    options, unmet = saved_options(store), None
    if given := read_covariates(covariates, options.columns) if covariates else None:
        save_covariates(store, given)
    if not store.table_path("indices").exists():
        return []
    try:
        found = ranges_of(store, given or covariates_for(store, None, options), options)
    except UsageError as error:
        if not options.columns:
            raise
        found = ranges_of(store, given or saved_covariates(store), Options(age_bands=options.age_bands))
        found.messages.append(
            f"For now the ranges cover everyone: the saved --by and --where are kept, but fail, as {error}"
        )
        unmet = options
    publish(store, found, unmet)
    return found.messages + update_report(store, found)


def forget(store: Store, subject_ids: set[str]) -> None:
    """Remove people from the saved covariates, the reviews and the tables that we work out from them."""
    saved = saved_covariates(store)
    if saved and saved.table["subject_id"].isin(subject_ids).any():
        save_covariates(store, saved, without=subject_ids)
    forget_reviews(store, subject_ids)
    for path in (store.table_path(table.name) for table in OF_INDIVIDUALS):
        if path.exists():
            rows = read_arrow(path)
            is_gone = pc.is_in(rows["subject_id"], pa.array(subject_ids, pa.string()))
            if pc.any(is_gone).as_py():
                write_arrow(rows.filter(pc.invert(is_gone)), path)
