"""A run's masks and indices against the labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohort.evaluation.bootstrap import bootstrap_means
from cohort.kernels.metrics.indices import global_indices, mask_volumes_ml, slice_areas_mm2
from cohort.kernels.metrics.overlap import contour_distances_mm, dice
from cohort.kernels.values import Array, Label
from cohort.storage.inputs.labelled import Reference
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit
from cohort.storage.tables.columns import GLOBAL_INDICES

STRUCTURES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
LEVELS = ("base", "middle", "apex")
OVERLAP_MEASURES = ("dice", "mean_contour_distance_mm", "hausdorff_mm")


def overlap_scores(masks: Array, reference: Reference) -> dict[str, float]:
    """Each measure is the mean over the labelled frames; NaN for a structure that was not drawn."""
    scores: dict[str, float] = {}
    for name, label in STRUCTURES.items():
        pairs = zip((masks == label).swapaxes(0, 1), (reference.masks == label).swapaxes(0, 1), strict=True)
        by_frame = [(dice(*pair), *contour_distances_mm(*pair, reference.cine.pixel_mm)) for pair in pairs]
        means = pd.DataFrame(by_frame).mean() * (1 if reference.drawn[label] else np.nan)
        scores |= {f"{name}_{measure}": mean for measure, mean in zip(OVERLAP_MEASURES, means, strict=True)}
    return scores


def stored_masks(reference: Reference, store: Store) -> Array:
    return StoredVisit(store.zarr_path(reference.subject)).array("mask")[:, reference.frames]


def compare(row: dict[Any, Any], reference: Reference, store: Store) -> dict[str, Any]:
    """Errors are ours minus the reference's. With one frame labelled, there are no reference indices."""
    masks = np.zeros_like(reference.masks) if row["status"] == "failed" else stored_masks(reference, store)
    scores: dict[str, Any] = {name: row[name] for name in ("subject_id", "status", "reason")}
    scores |= {"diagnosis": reference.diagnosis} | overlap_scores(masks, reference)
    truth = global_indices(mask_volumes_ml(reference.masks, reference.cine), None)
    for name in (column.name for column in GLOBAL_INDICES):
        is_drawn = name != "lv_mass_g" or reference.drawn[Label.MYOCARDIUM]
        expected = (
            truth[name] if len(reference.frames) > 1 and truth[name] is not None and is_drawn else np.nan
        )
        scores |= {name: row[name], f"{name}_reference": expected, f"{name}_error": row[name] - expected}
    return scores


def slice_errors(masks: Array, reference: Reference) -> Iterator[dict[str, Any]]:
    """Each structure's volume error at each level. An end is its outermost labelled slice and all beyond."""
    turn = slice(None, None, 1 if reference.base_first() is reference else -1)
    ours_ml, theirs_ml = (
        (slice_areas_mm2(stack, reference.cine.pixel_mm) * reference.cine.slice_spacing_mm / 1000)[turn]
        for stack in (masks, reference.masks)
    )
    lv_ml = theirs_ml[..., Label.LV].sum(0)
    for phase, frame in {"ED": lv_ml.argmax(), "ES": lv_ml.argmin()}.items():
        for name, label in STRUCTURES.items():
            errors_ml = (ours_ml - theirs_ml)[:, frame, label]
            if len(drawn := np.flatnonzero(theirs_ml[:, frame, label])) > 1:
                levels = zip(LEVELS, np.split(errors_ml, [drawn[0] + 1, drawn[-1]]), strict=True)
                yield {"structure": name, "phase": phase} | {level: part.sum() for level, part in levels}


def by_level(references: Sequence[Reference], subjects: pd.DataFrame, store: Store) -> pd.DataFrame:
    """Bias and mean absolute error, in mL."""
    measured = set(subjects.loc[subjects["status"] != "failed", "subject_id"])
    errors = pd.DataFrame(
        row
        for reference in references
        if reference.subject in measured and len(reference.frames) > 1
        for row in slice_errors(stored_masks(reference, store), reference)
    )
    if errors.empty:
        return errors
    errors = errors.set_index(["structure", "phase"])
    both = pd.concat([errors.abs().add_suffix("_absolute_error"), errors.add_suffix("_bias")], axis=1)
    return both.groupby(level=[0, 1]).mean()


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
