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
class Measure(Column):
    """A property of the heart. Each one among the indices gets ranges, figures, comparisons and exports.

    label: what tables and figures call it.
    possible: every heart's value lies strictly between these.
    """

    label: str
    possible: tuple[float, float]


VOLUME_ML, FRACTION_PCT, WALL_MM, RATE_ML_PER_S = (0, 900), (0, 100), (0, 60), (0, 3000)


def measure(name: str, unit: str, label: str, possible: tuple[float, float], meaning: str) -> Measure:
    return Measure(name, "double", unit, meaning, label, possible)


@dataclass(frozen=True)
class Table:
    name: str
    row: str
    columns: tuple[Column, ...]


IDENTITY = (
    Column("subject_id", "string", "", "The participant, from the name of the archive or folder"),
    Column("visit", "int32", "", "The visit's number, if it has one. UK Biobank's first imaging visit is 2"),
)


def renamed(name: str, variant: str) -> str:
    """The unit stays last: `lv_edv_ml` becomes `lv_edv_acquired_ml`."""
    stem, _, unit = name.rpartition("_")
    return f"{stem}_{variant}_{unit}"
