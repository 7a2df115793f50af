"""How well cut stacks are found and completed, laid out as Xia et al. 2022 do in tables 2 and 6 to 8."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cohort.evaluation.bootstrap import COLUMNS, interval
from cohort.evaluation.cut_cases import INDICES, measured_cases
from cohort.evaluation.synthetic_slices import slice_table
from cohort.kernels.metrics.indices import global_indices, slice_areas_mm2, volume_curves_ml
from cohort.kernels.values import Array
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit

# By the share of its LVEDV that a stack lost, it is whole, short, or in between.
WHOLE_LOST_SHARE, SHORT_LOST_SHARE = 0.02, 0.06
WRONG_SHARE = 0.1
# The paper's figures on UK Biobank.
PAPER_DETECTION = {
    "base": {
        "sensitivity_pct": 92.8,
        "specificity_pct": 88.7,
        "balanced_accuracy_pct": 90.6,
        "auc_pct": 95.9,
    },
    "apex": {
        "sensitivity_pct": 91.3,
        "specificity_pct": 88.5,
        "balanced_accuracy_pct": 89.7,
        "auc_pct": 94.8,
    },
}
PAPER_LVEDV_BIAS_ML: dict[Hashable, dict[str, float]] = {
    ("base", 1): {"paper_left": -11.8, "paper_completed": 0.7},
    ("base", 2): {"paper_left": -32.7, "paper_completed": -0.1},
    ("base", 3): {"paper_left": -54.7, "paper_completed": -2.6},
    ("apex", 2): {"paper_left": -11.5, "paper_completed": -0.5},
    ("apex", 3): {"paper_left": -24.7, "paper_completed": -1.9},
}
Figure = tuple[float, ...]  # The bootstrap's COLUMNS.


def over_subjects(cases: pd.DataFrame, statistic: Callable[..., Any], *values: pd.Series) -> Figure:
    """A statistic of some values of one end's cases, each without its nulls. Whole subjects are resampled."""
    places = pd.MultiIndex.from_arrays([cases["subject"], cases.groupby("subject").cumcount()])
    wide = [each.astype(float).set_axis(places) for each in values]
    by_subject = np.stack([each.unstack().to_numpy() for each in wide], 1)  # (subject, value, cut)

    def of_sample(rows: Array) -> Any:
        samples = [each[~np.isnan(each)] for each in rows.swapaxes(0, 1)]
        return statistic(*samples) if all(map(len, samples)) else np.nan

    return interval(by_subject, of_sample)


def mean_of_means(first: Array, second: Array) -> float:
    return float(first.mean() + second.mean()) / 2


def auc_pct(short: Array, whole: Array) -> float:
    """How often a short stack gets a higher chance than a whole one. A tie counts half."""
    return float(50 + 50 * np.sign(short[:, None] - whole).mean())


def fall_pct(before: Array, after: Array) -> float:
    return float(100 * (1 - after.sum() / before.sum()))


def detection_figures(cases: pd.DataFrame, is_short: pd.Series, is_whole: pd.Series) -> dict[str, Figure]:
    found_pct, chance = 100 * (cases["found_missing"] > 0), cases["found_chance"]
    caught_pct, spared_pct = found_pct.where(is_short), (100 - found_pct).where(is_whole)
    left_ml, completed_ml = (
        cases[name] - cases["true_lv_edv_ml"] for name in ("left_lv_edv_ml", "lv_edv_ml")
    )
    errors_ml = left_ml.abs().where(is_short), completed_ml.abs().where(is_short)
    return {
        "sensitivity_pct": over_subjects(cases, np.mean, caught_pct),
        "specificity_pct": over_subjects(cases, np.mean, spared_pct),
        "balanced_accuracy_pct": over_subjects(cases, mean_of_means, caught_pct, spared_pct),
        "auc_pct": over_subjects(cases, auc_pct, chance.where(is_short), chance.where(is_whole)),
        "lv_edv_error_fall_pct": over_subjects(cases, fall_pct, *errors_ml),
    }


def figures_by_count(cases: pd.DataFrame) -> dict[str, Figure]:
    """Short is what lacks a slice with LV in its labels."""
    missing, error_ml = cases["missing"], cases["lv_edv_ml"] - cases["true_lv_edv_ml"]
    inside_pct = 100 * cases[[f"inside_{name}" for name in INDICES]]
    means = {
        "count_right_pct": 100 * (cases["found_missing"] == missing),
        "uncut_lv_edv_change_ml": error_ml.abs().where(missing == 0),
        "interval_coverage_pct": inside_pct.mean(axis=1).where(missing > 0),
        "lv_edv_interval_coverage_pct": inside_pct["inside_lv_edv_ml"].where(missing > 0),
    }
    means |= {
        f"lv_edv_bias_{count}_ml": error_ml.where(missing == count) for count in range(1, missing.max() + 1)
    }
    figures = detection_figures(cases, missing > 0, missing == 0)
    return figures | {name: over_subjects(cases, np.mean, values) for name, values in means.items()}


def figures_by_loss(cases: pd.DataFrame) -> dict[str, Figure]:
    """Short is what lost volume by our own measure, wherever the labels end the LV."""
    lost_share = 1 - cases["left_lv_edv_ml"] / cases["true_lv_edv_ml"]
    is_short, is_whole = lost_share > SHORT_LOST_SHARE, lost_share < WHOLE_LOST_SHARE
    is_wrong = (cases["lv_edv_ml"] / cases["true_lv_edv_ml"] - 1).abs() > WRONG_SHARE
    is_silently_wrong = is_wrong & (cases["status"] == "ok") & (cases["inside_lv_edv_ml"] != 1)
    silent_pct = over_subjects(cases, np.mean, (100 * is_silently_wrong).where(is_short))
    return detection_figures(cases, is_short, is_whole) | {"ok_wrong_and_outside_interval_pct": silent_pct}


def table_by_end(cases: pd.DataFrame, figures: Callable[[pd.DataFrame], dict[str, Figure]]) -> pd.DataFrame:
    rows = {
        (end, name): figure
        for end, of_end in cases.groupby("end", sort=False)
        for name, figure in figures(of_end).items()
    }
    return pd.DataFrame(rows, index=COLUMNS).T


def with_repeats(case: Any, store: Store) -> dict[str, Any]:
    """The indices if the outermost slice were repeated, as often as slices were imputed."""
    visit = StoredVisit(store.zarr_path(case.subject_id))
    masks, shares = visit.cine("mask"), visit.slice_shares()
    areas_mm2 = slice_areas_mm2(masks.pixels, masks.pixel_mm) * (1 if shares is None else shares)
    repeats = int(case.basal_slices_imputed), int(case.apical_slices_imputed)
    areas_mm2 = np.pad(areas_mm2, (repeats, (0, 0), (0, 0)), "edge")
    slice_mm = np.arange(len(areas_mm2)) * masks.slice_spacing_mm
    return global_indices(volume_curves_ml(areas_mm2, slice_mm), None)


def index_table(cases: pd.DataFrame, store: Store) -> pd.DataFrame:
    cases = cases[cases["missing"] > 0]
    repeated = pd.DataFrame([with_repeats(case, store) for case in cases.itertuples()], cases.index, INDICES)
    rows = {}
    for cut, group in cases.join(repeated.add_prefix("repeated_")).groupby(["end", "missing"], sort=False):
        for name in INDICES:
            truth = group[f"true_{name}"]
            row = {"uncut": truth.mean(), "sd": truth.std()}
            for way, prefix in (("left", "left_"), ("repeated", "repeated_"), ("completed", "")):
                errors = group[prefix + name] - truth
                row |= {f"{way}_bias": errors.mean(), f"{way}_mae": errors.abs().mean()}
            row["p_paired"] = stats.ttest_rel(group[name], truth, nan_policy="omit").pvalue
            rows[*cut, name] = row | (PAPER_LVEDV_BIAS_ML.get(cut, {}) if name == "lv_edv_ml" else {})
    return pd.DataFrame.from_dict(rows, "index")


def completion_tables(cuts: pd.DataFrame, indices: pd.DataFrame, store: Store) -> dict[str, pd.DataFrame]:
    cases = measured_cases(cuts, indices)
    detection = table_by_end(cases[~cases["is_trimmed"]], figures_by_count)
    statuses = cuts[~cuts["is_trimmed"]].merge(indices).groupby(["end", "missing"])["status"].value_counts()
    return {
        "detection": detection.assign(
            paper=[PAPER_DETECTION[end].get(name, np.nan) for end, name in detection.index]
        ),
        "short_stacks": table_by_end(cases, figures_by_loss),
        "synthetic_slices": slice_table(cases, store),
        "completed_indices": index_table(cases, store),
        "cut_statuses": statuses.unstack(fill_value=0),
    }
