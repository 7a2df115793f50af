"""What a column and a table are declared with."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["string", "int32", "double", "bool"]
    unit: str
    meaning: str


@dataclass(frozen=True)
class Table:
    name: str
    row: str
    columns: tuple[Column, ...]


IDENTITY = (
    Column("subject_id", "string", "", "The participant, from the name of the archive or folder"),
    Column("visit", "int32", "", "UK Biobank instance: 2 is the first imaging visit. Null for other inputs"),
)


def renamed(name: str, variant: str) -> str:
    """The unit stays last: `lv_edv_ml` becomes `lv_edv_acquired_ml`."""
    stem, _, unit = name.rpartition("_")
    return f"{stem}_{variant}_{unit}"
