"""The manual's page of columns, written from the registry."""

from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.range_columns import RANGE_TABLES


def reference() -> str:
    """docs/columns.md, which `make docs` writes."""
    lines = [
        "# Columns",
        "",
        "The tables are in `OUT/tables/`. A value that couldn't be measured is null. Each Parquet field",
        "carries its `unit` and `description` as metadata.",
        "`make docs` writes this page from the registry in `storage/tables/`.",
    ]
    for table in (TABLES | RANGE_TABLES).values():
        lines += ["", f"## {table.name}.parquet", "", f"One row per {table.row}.", ""]
        lines += ["| Column | Type | Unit | Meaning |", "| --- | --- | --- | --- |"]
        lines += [f"| `{c.name}` | {c.type} | {c.unit} | {c.meaning} |" for c in table.columns]
    return "\n".join(lines) + "\n"
