"""The tables as CSV that a spreadsheet opens without running anything."""

import codecs
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.store.folder import Store
from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.range_columns import RANGE_TABLES


def inert(values: pa.Array) -> pa.Array:
    """An apostrophe before text that a spreadsheet would take for a formula.

    Also after a semicolon, tab or line break: where Excel splits on those, it ignores the quotes.
    """
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return values
    return pc.replace_substring_regex(values, r'(^|[;\t\r\n])([\s"]*[=+@-])', r"\1'\2")


def write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    safe = pa.schema(zip(inert(pa.array(schema.names)).to_pylist(), schema.types, strict=True))
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(codecs.BOM_UTF8)  # Without it, Excel misreads accents.
        with pyarrow.csv.CSVWriter(file, safe) as writer:
            for batch in batches:
                writer.write_batch(pa.record_batch(list(map(inert, batch.columns)), schema=safe))


def export_csv(store: Store, folder: Path) -> None:
    names = [name for name in (*TABLES, *RANGE_TABLES) if store.table_path(name).exists()]
    if not names:
        raise UsageError(f"{store.root} has no tables yet: they are written when `cohort run` finishes")
    for name in names:
        with store.table_path(name).open("rb") as file:
            source = pq.ParquetFile(file)
            write_csv(source.iter_batches(), source.schema_arrow, folder / f"{name}.csv")
