"""Data frames as Parquet files that carry a format version, and units where they are declared."""

import io
import json
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.storage.store.format_version import FORMAT_VERSION, check_format
from cohort.storage.tables.format_1 import with_todays_columns
from cohort.storage.tables.from_records import schema_of
from cohort.storage.tables.schema import Table


def as_arrow(frame: pd.DataFrame, table: Table, about: dict[str, Any]) -> pa.Table:
    """Declared columns that the frame lacks are null; any others follow them, with their own types."""
    schema = schema_of(table, about | {"format_version": FORMAT_VERSION})
    others = frame[frame.columns.difference(schema.names, sort=False)]
    for field in pa.Schema.from_pandas(others, preserve_index=False):
        schema = schema.append(field.with_type(pa.string()) if field.type == pa.large_string() else field)
    columns = [
        pa.array(frame[field.name], from_pandas=True).cast(field.type)
        if field.name in frame and len(frame)
        else pa.nulls(len(frame), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def stream_parquet(table: pa.Table, file: BinaryIO) -> None:
    texts = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, file, use_dictionary=texts)


def parquet_bytes(table: pa.Table) -> bytes:
    stream_parquet(table, file := io.BytesIO())
    return file.getvalue()


def write_arrow(table: pa.Table, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        stream_parquet(table, file)


def write_frame(frame: pd.DataFrame, path: Path, about: dict[str, Any]) -> None:
    """For columns that only the user knows."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    version = {"cohort": json.dumps(about | {"format_version": FORMAT_VERSION})}
    write_arrow(table.replace_schema_metadata(table.schema.metadata | version), path)


def provenance_in(path: Path) -> bytes | None:
    """Each of our tables holds its provenance. pandas, R and DuckDB drop that when they save it again."""
    with path.open("rb") as file:
        return (pq.read_schema(file).metadata or {}).get(b"cohort")


def is_saved_by_another_program(path: Path) -> bool:
    try:
        return provenance_in(path) is None
    except pa.ArrowInvalid:  # A damaged table is nobody's work, and a run writes it anew.
        return False


def about_table(path: Path) -> dict[str, Any]:
    if (provenance := provenance_in(path)) is None:
        raise UsageError(f"another program saved {path}: move it away, and `cohort run` writes ours again")
    about = dict(json.loads(provenance))
    check_format(about["format_version"], path)
    return about


def read_arrow(path: Path, columns: list[str] | None = None) -> pa.Table:
    """A table of format 1 comes with today's columns."""
    is_current = about_table(path)["format_version"] == FORMAT_VERSION
    with path.open("rb") as file:
        if is_current:
            return pq.ParquetFile(file).read(columns)
        table = with_todays_columns(pq.ParquetFile(file).read(), path.stem)
    return (
        table if columns is None else table.select([name for name in columns if name in table.schema.names])
    )


def read_frame(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    frame = pd.DataFrame(read_arrow(path, columns).to_pandas())
    return frame.astype({"subject_id": "string", "visit": "Int32"}) if "subject_id" in frame else frame
