"""Changing a few visits' rows in the tables, which is far quicker than building them from every record."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cohort.storage.files import names_in
from cohort.storage.own_files import NotOursError
from cohort.storage.store.contents import Contents
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.format_1 import with_todays_columns
from cohort.storage.tables.from_records import batch_of
from cohort.storage.tables.parquet import is_saved_by_another_program, read_arrow, write_arrow
from cohort.storage.tables.range_columns import RANGE_TABLES

COVARIATES = "covariates"


def our_tables(store: Contents) -> Iterator[Path]:
    """Any other file in `tables/` is the user's."""
    ours = {*TABLES, *RANGE_TABLES, COVARIATES}
    return (store.table_path(name) for name in names_in(store.root / "tables", ".parquet") if name in ours)


def check_tables(store: Contents) -> None:
    """Raise before anything is changed, if a user's own table bears the name of one of ours."""
    if foreign := [path for path in our_tables(store) if is_saved_by_another_program(path)]:
        raise NotOursError(foreign)


def visit_names(table: pa.Table) -> pa.ChunkedArray:
    subject_ids, visits = (table[name].cast(pa.string()) for name in ("subject_id", "visit"))
    return pc.binary_join_element_wise(subject_ids, visits, "_", null_handling="skip")


def replace_rows(store: Contents, record: Record) -> None:
    """Put one visit's rows in place of those it had, in each table that a run has written."""
    for declared in TABLES.values():
        if (path := store.table_path(declared.name)).exists():
            table = with_todays_columns(read_arrow(path), declared.name)
            names = visit_names(table)  # The rows are in this order.
            before, through = (
                pc.sum(test(names, record.name), min_count=0).as_py() for test in (pc.less, pc.less_equal)
            )
            rows = batch_of([record], declared, table.schema)
            write_arrow(pa.concat_tables([table[:before], rows, table[through:]]), path)


def drop_withdrawn(store: Contents) -> None:
    """Filter the tables as they stand: after an interrupted run, the records may be of two methods."""
    withdrawn = pa.array(store.withdrawn(), pa.string())
    for path in our_tables(store):
        table = read_arrow(path)
        if "subject_id" not in table.schema.names:
            continue
        is_gone = pc.is_in(table["subject_id"].cast(pa.string()), withdrawn)
        if "visit" in table.schema.names:
            is_gone = pc.or_(is_gone, pc.is_in(visit_names(table), withdrawn))
        if pc.any(is_gone).as_py():
            write_arrow(table.filter(pc.invert(is_gone)), path)
