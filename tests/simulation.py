"""Output folders of simulated people, whose distributions are known."""

import numpy as np
import pandas as pd

from cohort.storage.dicom.biobank_writer import FIRST_ID
from cohort.storage.store.folder import Store
from cohort.storage.store.migrations import finding_from
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import INDICES, REGIONAL
from cohort.storage.tables.index_tables import ACQUIRED
from cohort.storage.tables.parquet import as_arrow, write_arrow

# A woman's mean at 60, what a man adds, what a year adds, and the SD.
NORMAL = {
    "lv_edv_ml": (132, 31, -0.8, 24),
    "lv_sv_ml": (80, 15, -0.5, 14),
    "lv_ef_pct": (61, -3, 0.02, 5.5),
    "lv_mass_g": (76, 33, -0.2, 14),
    "rv_edv_ml": (141, 48, -0.7, 27),
    "rv_sv_ml": (82, 18, -0.5, 15),
    "rv_ef_pct": (59, -4, 0, 6),
    "lv_co_l_per_min": (5, 0.8, -0.03, 0.9),
    "rv_co_l_per_min": (5, 0.8, -0.03, 0.9),
    "wall_thickness_mean_mm": (5.6, 1, 0.01, 0.6),
    "wall_thickness_max_mm": (8, 1.4, 0.02, 1),
    "lv_gcs_pct": (-22, 2, 0, 3),
    "lv_grs_pct": (47, -4, 0.1, 8),
    "lv_gls_pct": (-19, 1, 0.02, 2.5),
    "la_max_ml": (66, 12, -0.1, 12),
    "la_ef_pct": (61, -1, -0.2, 6),
    "mapse_mm": (14, 0.5, -0.08, 2),
    "lv_sphericity": (0.42, -0.02, 0.001, 0.05),
    "lv_peak_ejection_rate_ml_per_s": (330, 90, -2, 60),
    "lv_peak_filling_rate_ml_per_s": (300, 40, -3, 45),
}
# The same, of the logarithm.
LOG_NORMAL = {"lv_esv_ml": (3.9, 0.3, -0.008, 0.28), "rv_esv_ml": (4.05, 0.4, -0.006, 0.25)}


def true_mean(parameters, is_male, age_years):
    return parameters[0] + parameters[1] * is_male + parameters[2] * (age_years - 60)


def simulate(count, seed=0, troubled=0.0):
    """Indices and covariates in one frame. A share is `troubled`: flagged, failed, or with imputed slices."""
    rng = np.random.default_rng(seed)
    is_male, age_years = rng.random(count) < 0.48, rng.integers(45, 85, count).astype(float)
    people = {
        "subject_id": (FIRST_ID + np.arange(count)).astype(str),
        "visit": 2,
        "sex": np.where(is_male, "male", "female"),
        "age_years": age_years,
        "height_cm": rng.normal(163 + 13 * is_male, 6.5).round(1),
        "weight_kg": rng.lognormal(4.22 + 0.2 * is_male, 0.16).round(1),
        "ethnicity": rng.choice(["A", "B"], count, p=[0.8, 0.2]),
        "smoker": (rng.random(count) < 0.2).astype(int),
        "lv_gls_basis": "long_axis",
    }
    for name, parameters in (NORMAL | LOG_NORMAL).items():
        values = rng.normal(true_mean(parameters, is_male, age_years), parameters[3])
        people[name] = np.exp(values) if name in LOG_NORMAL else values
    shares = [1 - troubled, 0.7 * troubled, 0.3 * troubled]
    frame = pd.DataFrame(people).assign(status=rng.choice(["ok", "flagged", "failed"], count, p=shares))
    for end in ("basal", "apical"):
        frame[f"{end}_slices_missing"] = frame[f"{end}_slices_imputed"] = rng.choice(3, count, p=shares)
    causes = {"flagged": "doubtful contours: in ", "failed": "unreadable archive: "}
    frame["reason"] = frame["status"].map(causes).astype("string") + frame["subject_id"] + "_20209_2_0.zip"
    frame["causes"] = frame["reason"].str.partition(":")[0] if count else frame["reason"]
    frame["quality_score"] = rng.beta(8, np.where(frame["status"] == "ok", 0.5, 8))
    frame.loc[frame["status"] == "failed", [*NORMAL, *LOG_NORMAL, "quality_score"]] = np.nan
    return frame


def with_acquisition(frame, seed=0):
    """Give `simulate`'s people three scanners at two centres, and the acquired values of completed stacks."""
    rng = np.random.default_rng(seed)
    scanner = rng.choice(["k1", "k2", "k3"], len(frame), p=[0.5, 0.3, 0.2])
    lost_share = frame["basal_slices_imputed"] * rng.uniform(0.03, 0.09, len(frame))
    return frame.assign(
        scanner_key=scanner,
        scanner_manufacturer="SIEMENS",
        scanner_model="Aera",
        scanner_field_strength_t=1.5,
        centre=np.where(scanner == "k1", "North", "South"),
        **{twin: frame[name] * (1 - lost_share) for name, twin in ACQUIRED.items() if name in frame},
    )


def simulate_regional(frame, seed=0):
    rng = np.random.default_rng(seed)
    measured = frame[frame["status"] != "failed"]
    rows = measured.loc[measured.index.repeat(17), ["subject_id", "visit"]].reset_index(drop=True)
    segment, is_male = np.tile(np.arange(1, 18), len(measured)), np.repeat(measured["sex"] == "male", 17)
    thickness = rng.normal(7.5 - 0.15 * segment + is_male.to_numpy(), 0.8)
    thickening = rng.normal(3 + np.sin(segment), 1)
    return rows.assign(
        segment=segment,
        thickness_ed_mm=thickness,
        thickness_es_mm=thickness + thickening,
        thickening_mm=thickening,
        motion_mm=rng.normal(9 - 0.2 * segment, 1.5),
        basis=np.where(segment == 17, "model", "acquired"),
    )


def write_out(root, frame, regional=None):
    """An output folder at `root/out`, and the covariates as `root/covariates.csv`."""
    store = Store.create(root / "out")
    ours = [column.name for column in INDICES.columns if column.name in frame]
    regional = simulate_regional(frame) if regional is None else regional
    for table, rows in ((INDICES, frame[ours]), (REGIONAL, regional)):
        write_arrow(as_arrow(rows, table, {"version": "0.1.0"}), store.table_path(table.name))
    frame.drop(columns=ours[2:]).to_csv(root / "covariates.csv", index=False)
    return store.root, root / "covariates.csv"


def record_of(row):
    """What a run would have kept of this row of `simulate`."""
    values = {name: float(row[name]) for name in (*NORMAL, *LOG_NORMAL, "quality_score")}
    reasons = [] if row["status"] == "ok" else [finding_from(row["reason"])]
    indices = {} if row["status"] == "failed" else values
    return Record(
        row["subject_id"], 2, Origin("", 0, ""), "simulated", row["status"], reasons, indices=indices
    )
