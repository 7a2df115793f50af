"""The one registry of columns. It gives the Parquet schemas, their metadata and docs/columns.md."""

from cohort.storage.tables.long_axis_columns import ATRIAL_CURVES, LONG_AXIS_INDICES
from cohort.storage.tables.schema import (
    FRACTION_PCT,
    IDENTITY,
    RATE_ML_PER_S,
    VOLUME_ML,
    WALL_MM,
    Column,
    Measure,
    Table,
    measure,
    renamed,
)


def ventricle(side: str) -> tuple[Measure, ...]:
    name = side.upper()
    return (
        measure(f"{side}_edv_ml", "mL", f"{name} EDV", VOLUME_ML, f"{name} cavity volume at ED"),
        measure(f"{side}_esv_ml", "mL", f"{name} ESV", VOLUME_ML, f"{name} cavity volume at ES"),
        measure(f"{side}_sv_ml", "mL", f"{name} SV", VOLUME_ML, f"{name} stroke volume: EDV minus ESV"),
        measure(
            f"{side}_ef_pct",
            "%",
            f"{name} EF",
            FRACTION_PCT,
            f"{name} ejection fraction: stroke volume over EDV",
        ),
    )


GLOBAL_INDICES = (
    *ventricle("lv"),
    measure(
        "lv_mass_g",
        "g",
        "LV mass",
        (0, 900),
        "LV myocardial volume at ED times 1.05 g/mL, without papillary muscles",
    ),
    *ventricle("rv"),
)


def variants(variant: str, meaning: str) -> tuple[Column, ...]:
    return tuple(
        Column(renamed(c.name, variant), c.type, c.unit, f"`{c.name}`: {meaning}") for c in GLOBAL_INDICES
    )


OUTPUTS = (
    measure(
        "lv_co_l_per_min", "L/min", "LV output", (0, 40), "Cardiac output: LV stroke volume times heart rate"
    ),
    measure("rv_co_l_per_min", "L/min", "RV output", (0, 40), "RV stroke volume times heart rate"),
)
COVERAGE = (
    Column("basal_slices_missing", "int32", "", "Slices judged missing at the base; 4 means more than three"),
    Column(
        "apical_slices_missing", "int32", "", "Slices judged missing at the apex; 4 means more than three"
    ),
    Column(
        "basal_missing_probability", "double", "", "Chance that the stack lacks a slice of LV at the base"
    ),
    Column(
        "apical_missing_probability", "double", "", "Chance that the stack lacks a slice of LV at the apex"
    ),
    Column("basal_slices_imputed", "int32", "", "Synthetic slices added at the base"),
    Column("apical_slices_imputed", "int32", "", "Synthetic slices added at the apex"),
    Column("middle_slices_imputed", "int32", "", "Lost slices filled in between acquired ones"),
    *variants("acquired", "from acquired slices alone"),
    *variants("lower", "low end of its 95% interval. Null where both ends pass the LV"),
    *variants("upper", "high end of its 95% interval. Null where both ends pass the LV"),
)
SHAPE_INDICES = (
    measure(
        "wall_thickness_mean_mm",
        "mm",
        "Mean wall thickness",
        WALL_MM,
        "LV wall thickness at ED: the mean of segments 1 to 16 that a slice shows",
    ),
    measure(
        "wall_thickness_max_mm",
        "mm",
        "Greatest wall thickness",
        WALL_MM,
        "LV wall thickness at ED, at the thickest place in any acquired slice",
    ),
    measure(
        "lv_gcs_pct",
        "%",
        "Circumferential strain",
        (-70, 10),
        "Global circumferential strain at ES: change in mid-wall ring length",
    ),
    measure(
        "lv_grs_pct", "%", "Radial strain", (-20, 300), "Global radial strain at ES: change in wall thickness"
    ),
    measure(
        "lv_gls_pct",
        "%",
        "Longitudinal strain",
        (-70, 10),
        "Global longitudinal strain: shortening of the LV endocardium in the four-chamber view. Null without one",
    ),
    measure(
        "lv_sphericity",
        "",
        "LV sphericity",
        (0, 2),
        "LV volume at ED over that of a sphere as wide as the LV is long. Null unless both its ends are seen",
    ),
    measure(
        "lv_peak_ejection_rate_ml_per_s",
        "mL/s",
        "Peak ejection rate",
        RATE_ML_PER_S,
        "Steepest fall of the smoothed LV volume curve",
    ),
    measure(
        "lv_peak_filling_rate_ml_per_s",
        "mL/s",
        "Peak filling rate",
        RATE_ML_PER_S,
        "Steepest rise of the smoothed LV volume curve",
    ),
    measure(
        "lv_peak_early_filling_rate_ml_per_s",
        "mL/s",
        "Early peak filling rate",
        RATE_ML_PER_S,
        "The peak of filling in the first 60% of diastole. Null if there is none",
    ),
    measure(
        "lv_peak_atrial_filling_rate_ml_per_s",
        "mL/s",
        "Atrial peak filling rate",
        RATE_ML_PER_S,
        "The peak in the rest of diastole. Null if the two peaks fuse, or the cine ends early",
    ),
)
SHAPE_MODES = 10
MESH = (
    Column(
        "lv_gls_basis",
        "string",
        "",
        "long_axis. In tables from release 0.1.0, model where no view backs `lv_gls_pct`",
    ),
    *(
        Column(renamed(column.name, "mesh"), "double", column.unit, f"`{column.name}` from the 3D mesh")
        for column in GLOBAL_INDICES
    ),
    *(
        Column(f"shape_mode_{mode}_sd", "double", "SD", f"Score on shape mode {mode} at ED")
        for mode in range(1, SHAPE_MODES + 1)
    ),
    Column("mesh_residual_mm", "double", "mm", "Mean distance from the network's LV contours to the mesh"),
    Column(
        "slice_shift_max_mm", "double", "mm", "Largest breath-hold shift removed from a slice for the mesh"
    ),
)
CAUSE_SEPARATOR = "; "
SYNTHETIC_SCANNER = "Synthetic phantom"  # The demo's manufacturer, so that the mark travels with its tables.
INDICES = Table(
    "indices",
    "visit, failed ones too",
    (
        *IDENTITY,
        Column("status", "string", "", "ok, flagged (has values that are in doubt) or failed (has none)"),
        Column("reason", "string", "", "Why the visit is flagged or failed"),
        Column(
            "causes",
            "string",
            "",
            "The causes in `reason`, without details, in order of name and joined by `; `",
        ),
        Column("corrected", "bool", "", "Whether a reviewer's correction went into the values"),
        Column("ed_frame", "int32", "", "End-diastole (ED): the frame of largest LV volume, counted from 0"),
        Column("es_frame", "int32", "", "End-systole (ES): the frame of smallest LV volume, counted from 0"),
        Column("heart_rate_bpm", "double", "1/min", "From the median R-R interval of the slices"),
        *GLOBAL_INDICES,
        *OUTPUTS,
        *COVERAGE,
        *SHAPE_INDICES,
        *LONG_AXIS_INDICES,
        *MESH,
        Column("quality_score", "double", "", "Chance that the segmentation is sound, from 0 to 1"),
        Column("slices", "int32", "", "Short-axis slices acquired"),
        Column("frames", "int32", "", "Frames in the cine"),
        Column("slice_spacing_mm", "double", "mm", "Median distance between slices, along their normal"),
        Column("base_first", "bool", "", "Whether slice 0 is at the basal end, as judged from the images"),
        Column("long_axis_views", "int32", "", "Long-axis cines stored with the visit"),
        Column("notes", "string", "", "Choices that lost nothing, such as between repeats of a slice"),
        Column("dicom_sex", "string", "", "female or male, from the DICOM header"),
        Column("dicom_age_years", "double", "years", "From the DICOM header"),
        Column("dicom_height_cm", "double", "cm", "From the DICOM header"),
        Column("dicom_weight_kg", "double", "kg", "From the DICOM header"),
        Column("scanner_manufacturer", "string", "", "From the DICOM header"),
        Column("scanner_model", "string", "", "From the DICOM header"),
        Column("scanner_field_strength_t", "double", "T", "From the DICOM header"),
        Column("scanner_key", "string", "", "The same for all visits from one machine, without naming it"),
        Column("device", "string", "", "Where the networks ran: cpu or cuda"),
        Column("precision", "string", "", "The segmenter's arithmetic: int8, bfloat16 or float32"),
    ),
)
REGIONAL_MEASURES = (
    measure(
        "thickness_ed_mm",
        "mm",
        "Thickness at ED",
        WALL_MM,
        "Mean distance between endocardium and epicardium at ED",
    ),
    measure(
        "thickness_es_mm",
        "mm",
        "Thickness at ES",
        WALL_MM,
        "Mean distance between endocardium and epicardium at ES",
    ),
    measure("thickening_mm", "mm", "Thickening", (-30, 40), "Thickness at ES minus thickness at ED"),
    measure(
        "motion_mm", "mm", "Motion", (0, 60), "Root mean square movement of the endocardium from ED to ES"
    ),
)
REGIONAL = Table(
    "regional",
    "visit with a mesh, and AHA segment",
    (
        *IDENTITY,
        Column("segment", "int32", "", "AHA segment, 1 to 17"),
        *REGIONAL_MEASURES,
        Column("basis", "string", "", "What the values rest on: acquired slices, imputed ones, or the model"),
    ),
)
CURVES = Table(
    "curves",
    "visit with values, and frame",
    (
        *IDENTITY,
        Column("frame", "int32", "", "Counted from 0"),
        Column("time_ms", "double", "ms", "Time since the R wave: the median trigger time of the slices"),
        Column("lv_volume_ml", "double", "mL", "LV cavity volume, with any imputed slices"),
        Column("rv_volume_ml", "double", "mL", "RV cavity volume, with any imputed slices"),
        Column("myocardium_volume_ml", "double", "mL", "LV myocardial volume, with any imputed slices"),
        *ATRIAL_CURVES,
    ),
)
TABLES = {table.name: table for table in (INDICES, CURVES, REGIONAL)}
