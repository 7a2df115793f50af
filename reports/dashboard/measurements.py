"""A visit's numbers as text, for the dashboard and the contact sheet."""

from dataclasses import dataclass

from cohort.reports.labels import UNITS, label, number
from cohort.storage.store.records import Record
from cohort.storage.tables.schema import renamed

VENTRICULAR = ("lv_edv_ml", "lv_esv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_esv_ml", "rv_ef_pct")
# With names that fit three to a line.
LONG_AXIS = {
    "la_max_ml": "LA max",
    "la_min_ml": "LA min",
    "la_ef_pct": "LA EF",
    "ra_max_ml": "RA max",
    "ra_min_ml": "RA min",
    "ra_ef_pct": "RA EF",
    "mapse_mm": "MAPSE",
    "tapse_mm": "TAPSE",
}
WHOLE_NUMBERS = 10  # A spread for which `number` gives no decimals.


@dataclass(frozen=True)
class Measurement:
    """`value` is the table's, with any imputed slices; `interval` is its 95% interval, if an end was completed."""

    name: str
    value: str
    acquired: str
    interval: str


def measurements(record: Record) -> list[Measurement]:
    """Those of the ventricles that the visit has."""

    def text(column: str) -> str:
        value = record.indices.get(column)
        return "" if value is None else number(value, WHOLE_NUMBERS)

    found = []
    for column in VENTRICULAR:
        lower, upper = text(renamed(column, "lower")), text(renamed(column, "upper"))
        interval = f"{lower}–{upper}" if lower and upper else ""
        if value := text(column):
            found.append(Measurement(label(column), value, text(renamed(column, "acquired")), interval))
    return found


def long_axis_values(record: Record) -> dict[str, str]:
    """Those that the visit has, each with its unit."""
    return {
        name: f"{number(value, WHOLE_NUMBERS)} {UNITS[column]}".replace(" %", "%")
        for column, name in LONG_AXIS.items()
        if (value := record.indices.get(column)) is not None
    }


def changes_in_words(before: Record, after: Record) -> str:
    earlier = {each.name: each.value for each in measurements(before)}
    changes = [
        f"{each.name} {earlier.get(each.name, 'none')} → {each.value}"
        for each in measurements(after)
        if each.value != earlier.get(each.name)
    ]
    return ", ".join(changes) or "The volumes and the mass are as before"


def status_in_words(record: Record) -> str:
    score = record.indices.get("quality_score")
    parts = [
        record.status,
        "" if score is None else f"quality {score:.2f}",
        "corrected" if record.is_corrected else "",
    ]
    return " · ".join(filter(None, parts))
