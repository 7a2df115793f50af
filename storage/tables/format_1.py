"""Giving a table of format 1 the columns that were declared since."""

import json

import pyarrow as pa

from cohort.storage.store.migrations import causes_from_reason
from cohort.storage.tables.columns import CAUSE_SEPARATOR, INDICES, TABLES
from cohort.storage.tables.from_records import schema_of
from cohort.storage.tables.range_columns import RANGE_TABLES


def verdicts(indices: pa.Table, used_given_masks: bool) -> dict[str, pa.Array]:
    """`causes` and `corrected`. Every visit with values in a run with `--masks` was measured from a user's mask."""
    statuses = indices["status"].to_pylist()
    causes = [
        CAUSE_SEPARATOR.join(causes_from_reason(reason, status)) if reason else None
        for reason, status in zip(indices["reason"].to_pylist(), statuses, strict=True)
    ]
    corrected = [used_given_masks and status in ("ok", "flagged") for status in statuses]
    return {"causes": pa.array(causes, pa.string()), "corrected": pa.array(corrected, pa.bool_())}


def with_todays_columns(table: pa.Table, name: str) -> pa.Table:
    """What can't be derived is null. Columns that aren't declared, such as a user's covariates, stay."""
    declared = (TABLES | RANGE_TABLES).get(name)
    if declared is None:
        return table
    about = json.loads(table.schema.metadata[b"cohort"])
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    if declared is INDICES:
        columns = verdicts(table, bool(about.get("settings", {}).get("given_mask_labels"))) | columns
    schema = schema_of(declared, about)
    for field in table.schema:
        schema = schema if field.name in schema.names else schema.append(field)
    arrays = [columns.get(field.name, pa.nulls(len(table), field.type)) for field in schema]
    return pa.table(arrays, schema=schema)
