"""What measures are called in tables and figures."""

from cohort.storage.tables.columns import GLOBAL_INDICES, REGIONAL_MEASURES
from cohort.storage.tables.range_columns import DIVISORS, MEASURES, RAW, SCALING, indexed

UNITS = {column.name: column.unit for column in (*MEASURES.values(), *REGIONAL_MEASURES)}
SHORT = {
    **{
        f"{side}_{name}": f"{side.upper()} {word}"
        for side in ("lv", "rv")
        for name, word in (
            *((f"{volume}_ml", volume.upper()) for volume in ("edv", "esv", "sv")),
            ("ef_pct", "EF"),
            ("co_l_per_min", "output"),
        )
    },
    "lv_mass_g": "LV mass",
    "wall_thickness_mean_mm": "Mean wall thickness",
    "wall_thickness_max_mm": "Greatest wall thickness",
    "lv_gcs_pct": "Circumferential strain",
    "lv_grs_pct": "Radial strain",
    "lv_gls_pct": "Longitudinal strain",
    "lv_sphericity": "LV sphericity",
    "lv_peak_ejection_rate_ml_per_s": "Peak ejection rate",
    "lv_peak_filling_rate_ml_per_s": "Peak filling rate",
    "thickness_ed_mm": "Thickness at ED",
    "thickness_es_mm": "Thickness at ES",
    "thickening_mm": "Thickening",
    "motion_mm": "Motion",
}
SHORT |= {indexed(column, by).name: SHORT[column.name] for by in DIVISORS for column in SCALING}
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
