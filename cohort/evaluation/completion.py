"""Cut labelled stacks, run them as any other, and lay out the results as Xia et al. 2022 do in tables 2 and 4 to 8."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from cohort.evaluation.bootstrap import COLUMNS, interval
from cohort.kernels.completion.coverage import MOST_IMPUTED
from cohort.kernels.geometry.heart import ENDS
from cohort.kernels.metrics.indices import global_indices, slice_areas_mm2, volume_curves_ml
from cohort.kernels.metrics.overlap import contour_distances_mm, dice
from cohort.kernels.values import Array, Label
from cohort.storage.inputs.labelled import Reference
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit
from cohort.storage.tables.columns import GLOBAL_INDICES
from cohort.storage.tables.schema import renamed
from cohort.synthetic.cuts import cut, kept_slices

WORDS = {"base": "basal", "apex": "apical"}
INDICES = [column.name for column in GLOBAL_INDICES]
# The paper's figures on UK Biobank. Pairs are base and apex; triples are the first to the third slice, at ED.
PAPER_DETECTION: dict[str, tuple[float, ...]] = {
    "sensitivity_pct": (92.8, 91.3),
    "specificity_pct": (88.7, 88.5),
    "balanced_accuracy_pct": (90.6, 89.7),
    "auc_pct": (95.9, 94.8),
}
PAPER_SLICES = {
    "correlation": ((0.906, 0.821, 0.761), (0.895, 0.809, 0.740)),
    "psnr_db": ((25.15, 22.75, 21.79), (23.99, 21.36, 20.15)),
    "lv_dice": ((0.923, 0.895, 0.838), (0.904, 0.823, 0.697)),
    "lv_hausdorff_mm": ((4.71, 6.43, 9.04), (4.25, 5.37, 5.79)),
}
PAPER_LVEDV_BIAS_ML = {
    ("base", 1): (-11.8, 0.7),
    ("base", 2): (-32.7, -0.1),
    ("base", 3): (-54.7, -2.6),
    ("apex", 2): (-11.5, -0.5),
    ("apex", 3): (-24.7, -1.9),
}


def write_cuts(references: Sequence[Reference], folder: Path) -> pd.DataFrame:
    """Write each subject whole and cut, base first. Both ends' rows for 0 slices name the same file."""
    rows = []
    for reference in (reference.base_first() for reference in references if len(reference.frames) > 1):
        ed = np.count_nonzero(reference.masks == Label.LV, axis=(0, 2, 3)).argmax()
        for end in ENDS:
            for missing in range(MOST_IMPUTED + 1):
                if kept := kept_slices(reference.masks[:, ed], end, missing):
                    name = f"{reference.subject} {end if missing else 'whole'} {missing}"
                    (folder / name).mkdir(parents=True, exist_ok=True)
                    write_nifti(folder / name / "sa.nii.gz", cut(reference.cine, kept))
                    rows.append((name, reference.subject, end, missing, kept.start))
    return pd.DataFrame(rows, columns=["subject_id", "subject", "end", "missing", "first"])


def with_repeats(case: Any, store: Store) -> dict[str, Any]:
    """The indices if the outermost slice were repeated, as often as slices were imputed."""
    cine = StoredVisit(store.zarr_path(case.subject_id)).cine("mask")
    counts = [int(case.basal_slices_imputed), int(case.apical_slices_imputed)]
    areas_mm2 = np.pad(slice_areas_mm2(cine.pixels, cine.pixel_mm), (counts, (0, 0), (0, 0)), "edge")
    return global_indices(
        volume_curves_ml(areas_mm2, np.arange(len(areas_mm2)) * cine.slice_spacing_mm), None
    )


def detection_table(cases: pd.DataFrame) -> pd.DataFrame:
    """Over subjects, each a row of the stack whole and cut by 1, 2 and 3."""

    def auc(chances: Array) -> float:
        cuts = chances[:, 1:][~np.isnan(chances[:, 1:])]
        return float(50 + 50 * np.sign(cuts[:, None] - chances[:, 0]).mean())

    rows = {}
    for place, end in enumerate(ENDS):
        wide = cases[cases["end"] == end].pivot(index="subject", columns="missing")
        count, chance = (
            wide[f"{WORDS[end]}_{name}"].to_numpy(float) for name in ("slices_missing", "missing_probability")
        )
        alarm = 100 * np.sign(count)
        truth, left, done = (wide[f"{name}lv_edv_ml"].to_numpy(float) for name in ("true_", "left_", ""))
        errors = np.stack([left - truth, done - truth], -1)
        found: dict[str, tuple[float, ...]] = {
            "sensitivity_pct": interval(alarm, lambda a: np.nanmean(a[:, 1:])),
            "specificity_pct": interval(alarm, lambda a: 100 - np.mean(a[:, 0])),
            "balanced_accuracy_pct": interval(
                alarm, lambda a: (np.nanmean(a[:, 1:]) + 100 - np.mean(a[:, 0])) / 2
            ),
            "auc_pct": interval(chance, auc),
            "count_right_pct": interval(
                100 * (1 - np.sign(np.abs(count - np.arange(len(count.T))))), np.nanmean
            ),
            "lv_edv_error_fall_pct": interval(
                np.abs(errors[:, 1:]), lambda e: 100 - 100 * np.nansum(e[..., 1]) / np.nansum(e[..., 0])
            ),
            "uncut_lv_edv_change_ml": interval(np.abs(errors[:, 0, 1]), np.mean),
            "interval_coverage_pct": interval(wide["covered_pct"].to_numpy(float)[:, 1:], np.nanmean),
        }
        found |= {
            f"lv_edv_bias_{n}_ml": interval(errors[:, n, 1], np.nanmean) for n in range(1, errors.shape[1])
        }
        for name, values in found.items():
            rows[end, name] = (*values, PAPER_DETECTION[name][place] if name in PAPER_DETECTION else np.nan)
    return pd.DataFrame(rows, index=[*COLUMNS, "paper"]).T


def index_table(cases: pd.DataFrame) -> pd.DataFrame:
    rows = {}
    for (end, missing), group in cases[cases["missing"] > 0].groupby(["end", "missing"], sort=False):
        for name in INDICES:
            truth = group[f"true_{name}"]
            row = {"uncut": truth.mean(), "sd": truth.std()}
            for label, prefix in (("left", "left_"), ("repeated", "repeated_"), ("completed", "")):
                errors = group[prefix + name] - truth
                row |= {f"{label}_bias": errors.mean(), f"{label}_mae": errors.abs().mean()}
            row["p_paired"] = stats.ttest_1samp(errors, 0, nan_policy="omit").pvalue
            paper = PAPER_LVEDV_BIAS_ML.get((end, missing)) if name == "lv_edv_ml" else None  # type: ignore[arg-type]
            rows[end, missing, name] = row | dict(
                zip(("paper_left", "paper_completed"), paper or (np.nan,) * 2, strict=True)
            )
    return pd.DataFrame(rows).T


def likeness(real: Array, other: Array) -> tuple[float, float]:
    real, other = real.astype(float).ravel(), other.astype(float).ravel()
    return np.corrcoef(real, other)[0, 1], 10 * np.log10(np.ptp(real) ** 2 / np.mean((real - other) ** 2))


def slice_scores(case: Any, store: Store) -> Iterator[dict[str, Any]]:
    """Each synthetic slice that has a real twin, over the crop that was drawn."""
    whole = StoredVisit(store.zarr_path(f"{case.subject} whole 0"))
    real_images, real_masks = whole.array("image"), whole.array("mask")
    images, masks, is_imputed = StoredVisit(store.zarr_path(case.subject_id)).completed()
    acquired = np.flatnonzero(~is_imputed)
    outermost, way = (acquired[0], -1) if case.end == "base" else (acquired[-1], 1)
    for nth in range(1, min(case.missing, int(getattr(case, f"{WORDS[case.end]}_slices_imputed"))) + 1):
        place = outermost + way * nth
        twin, box = (
            place - acquired[0] + case.first,
            ndimage.find_objects((np.ptp(images[place], axis=0) > 0).astype(int))[0],
        )
        for phase, frame in (("ED", int(case.ed_frame)), ("ES", int(case.es_frame))):
            real, cavities = (
                real_images[twin, frame][box],
                (real_masks[twin, frame] == 1, masks[place, frame] == 1),
            )
            row = {"end": case.end, "phase": phase, "slice": nth}
            row |= zip(("correlation", "psnr_db"), likeness(real, images[place, frame][box]), strict=True)
            row |= zip(
                ("repeat_correlation", "repeat_psnr_db"),
                likeness(real, images[outermost, frame][box]),
                strict=True,
            )
            hausdorff_mm = contour_distances_mm(
                cavities[0][None], cavities[1][None], whole.about["pixel_mm"]
            )[1]
            yield row | {"lv_dice": dice(*cavities), "lv_hausdorff_mm": hausdorff_mm}


def slice_table(cases: pd.DataFrame, store: Store) -> pd.DataFrame:
    scores = pd.DataFrame(
        row for case in cases.itertuples() if case.missing for row in slice_scores(case, store)
    )
    if scores.empty:
        return scores
    groups = scores.groupby(["end", "phase", "slice"])
    table = groups.mean().assign(n=groups.size())
    for name, figures in PAPER_SLICES.items():
        table[f"paper_{name}"] = [
            figures[ENDS.index(end)][nth - 1] if phase == "ED" else np.nan for end, phase, nth in table.index
        ]
    return table


def completion_tables(cuts: pd.DataFrame, indices: pd.DataFrame, store: Store) -> dict[str, pd.DataFrame]:
    """The truth is what the pipeline measures on the acquired slices of the uncut stack."""
    cases = cuts.merge(indices[indices["status"] != "failed"])
    acquired = {renamed(name, "acquired"): name for name in INDICES}
    truth = cases[cases["missing"] == 0].drop_duplicates("subject").set_index("subject")[list(acquired)]
    cases = cases.join(
        truth.rename(columns=acquired).add_prefix("true_"), on="subject", how="inner"
    ).reset_index(drop=True)
    repeated = pd.DataFrame(with_repeats(case, store) for case in cases.itertuples())[INDICES]
    cases = pd.concat(
        [
            cases,
            cases[list(acquired)].rename(columns=acquired).add_prefix("left_"),
            repeated.add_prefix("repeated_"),
        ],
        axis=1,
    )
    covered = [
        cases[f"true_{n}"].between(cases[renamed(n, "lower")] - 1e-9, cases[renamed(n, "upper")] + 1e-9)
        for n in INDICES
    ]
    cases["covered_pct"] = np.where(cases["lv_edv_lower_ml"].notna(), 100 * np.mean(covered, 0), np.nan)
    tables = {
        "detection": detection_table(cases),
        "synthetic_slices": slice_table(cases, store),
        "completed_indices": index_table(cases),
    }
    return tables | {
        "cut_statuses": cuts.merge(indices)
        .groupby(["end", "missing"])["status"]
        .value_counts()
        .unstack(fill_value=0)
    }
