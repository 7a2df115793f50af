"""What measures are called in tables and figures."""

import re
from collections.abc import Sequence

from cohort.storage.tables.columns import GLOBAL_INDICES, REGIONAL_MEASURES
from cohort.storage.tables.range_columns import DIVISORS, MASS_TO_VOLUME, MEASURES, RAW, SCALING, indexed

ALL_MEASURES = MEASURES | {column.name: column for column in REGIONAL_MEASURES}
UNITS = {name: column.unit for name, column in ALL_MEASURES.items()}
SHORT = {name: column.label for name, column in ALL_MEASURES.items()}
VENTRICULAR = [column.name for column in GLOBAL_INDICES]
ATRIAL = [column.name for column in RAW if column.name.startswith(("la_", "ra_"))]
FURTHER = [column.name for column in (*RAW, MASS_TO_VOLUME) if column.name not in (*VENTRICULAR, *ATRIAL)]
# Measures that share a table or a figure: the ending of its file's name, its title, and its measures.
FAMILIES = {
    "global": ("Ventricular volumes, ejection fractions and mass", VENTRICULAR),
    "atria": ("Atrial volumes and emptying fractions", ATRIAL),
    **{
        by: (f"Indexed to {words}", [indexed(column, by).name for column in SCALING])
        for by, (_, _, words) in DIVISORS.items()
    },
    "further": ("Further measures of shape and function", FURTHER),
}
MAIN_MEASURES = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct", "la_max_ml", "ra_max_ml")
BODY = {
    "age_years": "Age (years)",
    "height_cm": "Height (cm)",
    "weight_kg": "Weight (kg)",
    "bmi": "BMI (kg/m²)",
    "bsa_m2": "BSA (m²)",
}
SEXES = {"female": "Women", "male": "Men", "all": "Both sexes"}
ABBREVIATIONS = {
    "AHA": "American Heart Association",
    "BMI": "body mass index",
    "BSA": "body surface area",
    "CI": "confidence interval",
    "ED": "end-diastole",
    "EDV": "end-diastolic volume",
    "EF": "ejection fraction",
    "ES": "end-systole",
    "ESV": "end-systolic volume",
    "ICC": "intraclass correlation",
    "K-S": "Kolmogorov-Smirnov",
    "LA": "left atrium",
    "LV": "left ventricle",
    "MAPSE": "mitral annular plane systolic excursion",
    "RA": "right atrium",
    "RV": "right ventricle",
    "SD": "standard deviation",
    "SV": "stroke volume",
    "TAPSE": "tricuspid annular plane systolic excursion",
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
    return f"{name} ({unit})" if unit else BODY.get(measure, name)


def spelled_out(text: str) -> str:
    """A sentence that explains the abbreviations in `text`; empty if it has none."""
    words = set(re.findall(r"[\w-]+", text))
    used = [f"{short}, {meaning}" for short, meaning in ABBREVIATIONS.items() if short in words]
    return f"{'; '.join(used)}." if used else ""


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 0)


def number(value: float, spread: float) -> str:
    """With as many decimals as the measure's spread deserves; a dash for none."""
    if value != value:
        return "–"
    decimals = 0 if spread >= 10 else 1 if spread >= 0.5 else 2 if spread >= 0.05 else 3
    return f"{value:z.{decimals}f}".replace("-", "−")
