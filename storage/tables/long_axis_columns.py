"""The columns that come from long-axis views."""

from cohort.storage.tables.schema import FRACTION_PCT, VOLUME_ML, Column, Measure, measure

EXCURSION_MM = (0, 50)


def atrium(name: str, side: str) -> tuple[Measure, ...]:
    start, method = name.lower(), "by the area-length method in the four-chamber view"
    return (
        measure(
            f"{start}_max_ml", "mL", f"{name} maximum", VOLUME_ML, f"Largest {side} atrial volume, {method}"
        ),
        measure(
            f"{start}_min_ml", "mL", f"{name} minimum", VOLUME_ML, f"Smallest {side} atrial volume, {method}"
        ),
        measure(
            f"{start}_ef_pct",
            "%",
            f"{name} emptying fraction",
            FRACTION_PCT,
            f"Largest minus smallest {side} atrial volume, over the largest",
        ),
    )


LONG_AXIS_INDICES = (
    *atrium("LA", "left"),
    *atrium("RA", "right"),
    measure(
        "mapse_mm",
        "mm",
        "MAPSE",
        EXCURSION_MM,
        "Mitral annular plane systolic excursion: the mean of the septal and lateral hinges' travel towards the apex",
    ),
    measure(
        "tapse_mm",
        "mm",
        "TAPSE",
        EXCURSION_MM,
        "Tricuspid annular plane systolic excursion: the free-wall hinge's travel towards the apex",
    ),
    measure(
        "lv_length_mm",
        "mm",
        "LV length",
        (20, 160),
        "From the mitral valve's centre to the endocardial apex at ED, in the four-chamber view",
    ),
    Column(
        "long_axis_status",
        "string",
        "",
        "ok, partial (a view or value is left out) or failed (no values). Null without long-axis views",
    ),
    Column("long_axis_reason", "string", "", "Why a long-axis view or value is left out"),
    Column("long_axis_planes", "string", "", "The views that passed their checks, such as `2ch 3ch 4ch`"),
    Column(
        "long_axis_shift_max_mm",
        "double",
        "mm",
        "Largest breath-hold shift of a long-axis view from the stack",
    ),
    Column(
        "long_axis_base_gap_mm",
        "double",
        "mm",
        "Length of LV at ED that the long axis shows beyond the stack's basal end; 0 if the stack covers it",
    ),
)
ATRIAL_CURVES = (
    Column("la_volume_ml", "double", "mL", "Left atrial volume in the four-chamber view, at the same phase"),
    Column("ra_volume_ml", "double", "mL", "Right atrial volume in the four-chamber view, at the same phase"),
)
