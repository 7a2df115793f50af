"""A run's masks and indices against the labels."""

from typing import Any

import numpy as np
import pandas as pd

from cohort.evaluation.bootstrap import bootstrap_means
from cohort.kernels.measure import global_indices, mask_volumes_ml
from cohort.kernels.overlap import contour_distances_mm, dice
from cohort.kernels.values import Array, Label
from cohort.storage.columns import GLOBAL_INDICES
from cohort.storage.labelled import Reference
from cohort.storage.store import Store
from cohort.storage.visit_zarr import StoredVisit

STRUCTURES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
OVERLAP_MEASURES = ("dice", "mean_contour_distance_mm", "hausdorff_mm")


def overlap_scores(masks: Array, reference: Reference) -> dict[str, float]:
    """Each measure is the mean over the labelled frames."""
    scores: dict[str, float] = {}
    for name, label in STRUCTURES.items():
        pairs = zip((masks == label).swapaxes(0, 1), (reference.masks == label).swapaxes(0, 1), strict=True)
        by_frame = [(dice(*pair), *contour_distances_mm(*pair, reference.cine.pixel_mm)) for pair in pairs]
        means = pd.DataFrame(by_frame).mean()
        scores |= {f"{name}_{measure}": mean for measure, mean in zip(OVERLAP_MEASURES, means, strict=True)}
    return scores


def compare(row: dict[Any, Any], reference: Reference, store: Store) -> dict[str, Any]:
    """Errors are ours minus the reference's. With one frame labelled, there are no reference indices."""
    masks = np.zeros_like(reference.masks)
    if row["status"] != "failed":
        masks = StoredVisit(store.zarr_path(reference.subject)).array("mask")[:, reference.frames]
    scores: dict[str, Any] = {name: row[name] for name in ("subject_id", "status", "reason")}
    scores |= {"diagnosis": reference.diagnosis} | overlap_scores(masks, reference)
    truth = global_indices(mask_volumes_ml(reference.masks, reference.cine), None)
    for name in (column.name for column in GLOBAL_INDICES):
        expected = truth[name] if len(reference.frames) > 1 and truth[name] is not None else np.nan
        scores |= {name: row[name], f"{name}_reference": expected, f"{name}_error": row[name] - expected}
    return scores


def summarise(subjects: pd.DataFrame) -> pd.DataFrame:
    overlap = subjects[[f"{name}_{measure}" for measure in OVERLAP_MEASURES for name in STRUCTURES]]
    errors = subjects[[f"{column.name}_error" for column in GLOBAL_INDICES]]
    errors.columns = pd.Index(column.name for column in GLOBAL_INDICES)
    parts = [overlap, errors.abs().add_suffix("_absolute_error"), errors.add_suffix("_bias")]
    return bootstrap_means(pd.concat(parts, axis=1))


def by_diagnosis(subjects: pd.DataFrame) -> pd.DataFrame:
    """Mean Dice and mean absolute errors."""
    errors = [f"{name}_error" for name in ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_ef_pct")]
    return (
        subjects[[*(f"{name}_dice" for name in STRUCTURES), *errors]]
        .abs()
        .groupby(subjects["diagnosis"])
        .mean()
    )
