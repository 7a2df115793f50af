"""The visits to analyse, from an output folder or from any table of indices."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cohort.storage.covariates.people import Covariates, covariates_in
from cohort.storage.covariates.sheets import KEY, Sheet, as_numbers, cells_named, plain, read_sheet
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import decisions, read_reviews
from cohort.storage.tables.columns import INDICES
from cohort.storage.tables.parquet import about_table, read_frame
from cohort.storage.tables.range_columns import RAW

UKBB_CARDIAC = {
    **{f"{s.upper()}{v.upper()} (mL)": f"{s}_{v}_ml" for s in ("lv", "rv") for v in ("edv", "esv", "sv")},
    "LVEF (%)": "lv_ef_pct",
    "RVEF (%)": "rv_ef_pct",
    "LVM (g)": "lv_mass_g",
    "LVCO (L/min)": "lv_co_l_per_min",
    "WT_Global (mm)": "wall_thickness_mean_mm",
    "Ecc_Global (%)": "lv_gcs_pct",
    "Err_Global (%)": "lv_grs_pct",
    "Ell_Global (%)": "lv_gls_pct",
}
IMPUTED = ["basal_slices_imputed", "apical_slices_imputed", "middle_slices_imputed"]
MISSING = ["basal_slices_missing", "apical_slices_missing"]
USED = {
    column.name: column
    for column in INDICES.columns
    if column in RAW
    or column.name in ("status", "reason", "causes", "lv_gls_basis", *IMPUTED, *MISSING)
    or column.name.startswith("dicom_")
}


@dataclass(frozen=True)
class Measured:
    """`visits` has a row each, with its `status` and the reviewer's `decision`.

    covariates: those that a table holds beside its indices.
    regional: the Parquet file of AHA segments, where there is one.
    """

    visits: pd.DataFrame
    covariates: tuple[Covariates, ...]
    regional: Path | None
    provenance: dict[str, Any]
    messages: list[str]


def measured_in_store(store: Store) -> Measured:
    path, regional = store.table_path("indices"), store.table_path("regional")
    if not path.exists():
        raise UsageError(f"{store.root} has no tables yet: they are written when `cohort run` finishes")
    visits = read_frame(path, [*KEY, *USED])
    visits = visits[~visits["subject_id"].isin(store.withdrawn())].reset_index(drop=True)
    verdicts, messages = decisions(read_reviews(store), visits), []
    if changed := verdicts["changed"].sum():
        messages.append(
            f"{changed:,} reviewed visit(s) have changed since: acceptances lapse and rejections stand"
            " until they are reviewed again"
        )
    visits["decision"] = verdicts["decision"]
    return Measured(visits, (), regional if regional.exists() else None, about_table(path), messages)


def column_of(sheet: Sheet, header: str, name: str) -> pd.Series:
    cells = sheet.rows[header]
    if USED[name].type == "string":
        return cells.astype("string").str.lower() if name == "status" else cells.astype("string")
    numbers = as_numbers(cells)
    if (wrong := cells.notna() & numbers.isna()).any():
        named = cells_named(sheet.rows["subject_id"], cells, wrong)
        raise UsageError(f"{sheet.path}: `{header}` is not a number for {named}")
    return numbers


def index_headers(sheet: Sheet) -> dict[str, str]:
    """Our name to the file's. A `status` that is none of ours, such as case or control, is a covariate."""
    names = {plain(header): name for header, name in (UKBB_CARDIAC | {name: name for name in USED}).items()}
    headers = {names[plain(header)]: header for header in sheet.rows.columns if plain(header) in names}
    if "status" in headers:
        statuses = column_of(sheet, headers["status"], "status")
        if not statuses.isin(("ok", "flagged", "failed")).any():
            del headers["status"]
    if not any(column.name in headers for column in RAW):
        raise UsageError(f"{sheet.path} has none of the index columns, such as `lv_edv_ml` or `lv_ef_pct`")
    return headers


def measured_in_table(path: Path, with_covariates: bool) -> Measured:
    sheet = read_sheet(path)
    headers, messages = index_headers(sheet), list(sheet.notes)
    columns = {name: column_of(sheet, header, name) for name, header in headers.items()}
    visits = sheet.rows[KEY].assign(**{"status": "ok", "reason": None, "decision": ""} | columns)
    ours = {*headers.values(), *(column.name for column in INDICES.columns if column.name != "status")}
    rest = sheet.rows[[*KEY, *(header for header in sheet.rows.columns if header not in ours)]]
    own = (covariates_in(replace(sheet, rows=rest, notes=[])),) if with_covariates else ()
    return Measured(visits, own, None, {}, messages)


def read_measured(path: Path, with_covariates: bool = True) -> Measured:
    return measured_in_store(Store.open(path)) if path.is_dir() else measured_in_table(path, with_covariates)
