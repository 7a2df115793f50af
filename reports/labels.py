"""What measures are called in tables and figures."""

from cohort.storage.tables.columns import GLOBAL_INDICES, REGIONAL_MEASURES
from cohort.storage.tables.range_columns import DIVISORS, MEASURES, RAW, SCALING, indexed

ALL_MEASURES = MEASURES | {column.name: column for column in REGIONAL_MEASURES}
UNITS = {name: column.unit for name, column in ALL_MEASURES.items()}
SHORT = {name: column.label for name, column in ALL_MEASURES.items()}
# Measures that share a table or a figure: the ending of its file's name, its title, and its measures.
FAMILIES = {
    "global": ("Volumes, ejection fractions and mass", [column.name for column in GLOBAL_INDICES]),
    **{
        by: (f"Indexed to {words}", [indexed(column, by).name for column in SCALING])
        for by, (_, _, words) in DIVISORS.items()
    },
    "further": ("Output, wall, strain and rates", [c.name for c in RAW if c not in GLOBAL_INDICES]),
}
WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES = dict(
    enumerate(
        (
            *(f"{level} {wall}" for level in ("basal", "mid") for wall in WALLS),
            *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
            "apex",
        ),
        start=1,
    )
)


def label(measure: str) -> str:
    name, unit = SHORT.get(measure, measure), UNITS.get(measure)
    return f"{name} ({unit})" if unit else name


def number(value: float, spread: float) -> str:
    """With as many decimals as the measure's spread deserves; a dash for none."""
    if value != value:
        return "–"
    decimals = 0 if spread >= 10 else 1 if spread >= 0.5 else 2 if spread >= 0.05 else 3
    return f"{value:z.{decimals}f}".replace("-", "−")
