"""What other tools call our measures."""

from cohort.storage.covariates.headers import parse_header, plain
from cohort.storage.tables.range_columns import RAW

# Our name: ukbb_cardiac's header, and the number and title of the field that UK Biobank derived with that tool.
OTHER_NAMES = {
    "lv_edv_ml": ("LVEDV (mL)", 24100, "LV end diastolic volume"),
    "lv_esv_ml": ("LVESV (mL)", 24101, "LV end systolic volume"),
    "lv_sv_ml": ("LVSV (mL)", 24102, "LV stroke volume"),
    "lv_ef_pct": ("LVEF (%)", 24103, "LV ejection fraction"),
    "lv_co_l_per_min": ("LVCO (L/min)", 24104, "LV cardiac output"),
    "lv_mass_g": ("LVM (g)", 24105, "LV myocardial mass"),
    "rv_edv_ml": ("RVEDV (mL)", 24106, "RV end diastolic volume"),
    "rv_esv_ml": ("RVESV (mL)", 24107, "RV end systolic volume"),
    "rv_sv_ml": ("RVSV (mL)", 24108, "RV stroke volume"),
    "rv_ef_pct": ("RVEF (%)", 24109, "RV ejection fraction"),
    "la_max_ml": ("LAV max (mL)", 24110, "LA maximum volume"),
    "la_min_ml": ("LAV min (mL)", 24111, "LA minimum volume"),
    "la_ef_pct": ("LAEF (%)", 24113, "LA ejection fraction"),
    "ra_max_ml": ("RAV max (mL)", 24114, "RA maximum volume"),
    "ra_min_ml": ("RAV min (mL)", 24115, "RA minimum volume"),
    "ra_ef_pct": ("RAEF (%)", 24117, "RA ejection fraction"),
    "wall_thickness_mean_mm": ("WT_Global (mm)", 24140, "LV mean myocardial wall thickness global"),
    "lv_gcs_pct": ("Ecc_Global (%)", 24157, "LV circumferential strain global"),
    "lv_grs_pct": ("Err_Global (%)", 24174, "LV radial strain global"),
    "lv_gls_pct": ("Ell_Global (%)", 24181, "LV longitudinal strain global"),
}
OUR_NAMES = {
    plain(spelling) if isinstance(spelling, str) else spelling: column.name
    for column in RAW
    for spelling in (column.name, *OTHER_NAMES.get(column.name, ()))
}


def measure_in(header: str) -> tuple[str, int | None] | None:
    """Our name for the measure under this header, and the visit if the header names one."""
    field, title, instance = parse_header(header)
    name = OUR_NAMES.get(field or title)
    return (name, instance) if name else None
