"""The manual's page of columns, written from the registry."""

from cohort.storage.tables.columns import INDICES, TABLES
from cohort.storage.tables.range_columns import PHENOTYPES, RANGE_TABLES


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
        columns = table.columns
        if table is PHENOTYPES:
            lines += ["It also has every column of indices.parquet.", ""]
            columns = tuple(column for column in columns if column not in INDICES.columns)
        lines += ["| Column | Type | Unit | Meaning |", "| --- | --- | --- | --- |"]
        lines += [f"| `{c.name}` | {c.type} | {c.unit} | {c.meaning} |" for c in columns]
    return "\n".join(lines) + "\n"
