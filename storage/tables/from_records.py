"""Building the Parquet tables from the records, a batch of visits at a time."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import batched
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cohort.storage.files import replacing
from cohort.storage.store.contents import Contents
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import CAUSE_SEPARATOR, INDICES, TABLES
from cohort.storage.tables.schema import Table

# A record takes several times the memory as Python's objects that it does as Arrow's columns.
VISITS_PER_BATCH, BATCHES_PER_ROW_GROUP = 128, 32


def schema_of(table: Table, provenance: dict[str, Any]) -> pa.Schema:
    fields = [
        pa.field(column.name, column.type, metadata={"unit": column.unit, "description": column.meaning})
        for column in table.columns
    ]
    return pa.schema(fields, metadata={"cohort": json.dumps(provenance)})


def columns_of(record: Record, table: Table) -> dict[str, list[Any]]:
    """A visit's rows in one table."""
    if table is INDICES:
        verdict: dict[str, Any] = {"status": record.status, "reason": "; ".join(record.reasons) or None}
        verdict["causes"] = CAUSE_SEPARATOR.join(sorted(record.causes)) or None
        verdict["corrected"] = record.is_corrected
        columns = {name: [value] for name, value in (record.indices | verdict).items()}
    else:
        columns = record.rows.get(table.name, {})
    count = max(map(len, columns.values()), default=0)
    return columns | {"subject_id": [record.subject_id] * count, "visit": [record.visit] * count}


def batch_of(records: Sequence[Record], table: Table, schema: pa.Schema) -> pa.Table:
    values: dict[str, list[Any]] = {name: [] for name in schema.names}
    for record in records:
        columns = columns_of(record, table)
        if undeclared := columns.keys() - values.keys():
            raise KeyError(f"{table.name} declares no column {undeclared}")
        nulls = [None] * len(columns["subject_id"])
        for name, column in values.items():
            column += columns.get(name, nulls)
    return pa.table(values, schema)


def write_tables(store: Contents, records: Iterator[Record] | None = None) -> None:
    provenance, records = store.about(), records or store.records()
    with ExitStack() as stack:
        writers = {}
        for table in TABLES.values():
            draft = stack.enter_context(replacing(store.table_path(table.name)))
            writers[table] = stack.enter_context(pq.ParquetWriter(draft, schema_of(table, provenance)))
        batches = (
            {table: batch_of(few, table, writer.schema) for table, writer in writers.items()}
            for few in batched(records, VISITS_PER_BATCH, strict=False)
        )
        for row_group in batched(batches, BATCHES_PER_ROW_GROUP, strict=False):
            for table, writer in writers.items():
                writer.write_table(pa.concat_tables(batch[table] for batch in row_group))
