"""The tables as CSV that a spreadsheet opens without running anything."""

import codecs
import io
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.own_files import OwnFiles
from cohort.storage.store.folder import Store
from cohort.storage.store.lookup import possible_ids
from cohort.storage.tables.amend import visit_names
from cohort.storage.tables.columns import INDICES, TABLES
from cohort.storage.tables.parquet import read_arrow
from cohort.storage.tables.range_columns import RANGE_TABLES


def inert(values: pa.Array) -> pa.Array:
    """An apostrophe before text that a spreadsheet would take for a formula.

    Also after a semicolon, tab or line break: where Excel splits on those, it ignores the quotes.
    """
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values
    return pc.replace_substring_regex(values, r'(^|[;\t\r\n])([\s"]*[=+@-])', r"\1'\2")


def stream_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, file: BinaryIO) -> None:
    safe = pa.schema(zip(inert(pa.array(schema.names)).to_pylist(), schema.types, strict=True))
    file.write(codecs.BOM_UTF8)  # Without it, Excel misreads accents.
    with pyarrow.csv.CSVWriter(file, safe) as writer:
        for batch in batches:
            writer.write_batch(pa.record_batch(list(map(inert, batch.columns)), schema=safe))


def csv_bytes(table: pa.Table) -> bytes:
    stream_csv(table.to_batches(), table.schema, file := io.BytesIO())
    return file.getvalue()


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        stream_csv(batches, schema, file)


def rows_of(table: pa.Table, visits: list[str] | None) -> pa.Table:
    """The rows of these visits, where the table has rows for visits or people. None stands for everyone."""
    if visits is None or "subject_id" not in table.schema.names:
        return table
    if "visit" in table.schema.names:
        return table.filter(pc.is_in(visit_names(table), pa.array(visits, pa.string())))
    subject_ids = {each for name in visits for each in possible_ids(name)}
    return table.filter(pc.is_in(table["subject_id"], pa.array(subject_ids, pa.string())))


def count_with_values(store: Store, visits: list[str] | None) -> int:
    table = rows_of(read_arrow(store.table_path(INDICES.name), ["subject_id", "visit", "status"]), visits)
    return sum(status in ("ok", "flagged") for status in table["status"].to_pylist())


def export_csv(store: Store, folder: Path, visits: list[str] | None = None) -> None:
    names = [name for name in (*TABLES, *RANGE_TABLES) if store.table_path(name).exists()]
    if not names:
        raise UsageError(f"{store.root} has no tables yet: they are written when `cohort run` finishes")
    with tempfile.TemporaryDirectory(prefix="cohort-") as scratch:
        drafts = {name: Path(scratch, f"{name}.csv") for name in names}
        for name, draft in drafts.items():
            table = rows_of(read_arrow(store.table_path(name)), visits)
            with draft.open("wb") as file:
                stream_csv(table.to_batches(), table.schema, file)
        OwnFiles(folder).write({draft.name: draft for draft in drafts.values()})
