"""Scoring long-axis contours against reference labels, frame by frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohort.kernels.long_axis.hinges import mitral_hinges
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.metrics.overlap import dice
from cohort.kernels.values import Array, Scan
from cohort.pipeline.long_axis import long_axis_of
from cohort.pipeline.steps import Steps
from cohort.storage.inputs.long_axis_masks import LabelledView


def hinge_error_mm(found_mm: Array, true_mm: Array) -> float:
    """The mean distance of two (2, axis) pairs of hinges, which may come in either order."""
    return float(min(np.linalg.norm(pair - true_mm, axis=1).mean() for pair in (found_mm, found_mm[::-1])))


def scored_frames(labelled: LabelledView, steps: Steps) -> Iterator[dict[str, Any]]:
    """As `cohort run` draws a view that comes alone. A view that it can't draw has Dice 0."""
    long_axis = long_axis_of(Scan(None, (labelled.cine,)), None, steps)
    view = long_axis.views[0] if long_axis.views else None
    masks = view.mask().masks if view else np.zeros_like(labelled.masks)
    for frame in labelled.drawn_frames:
        truth = labelled.masks[frame]
        row: dict[str, Any] = {"subject_id": labelled.subject, "view": labelled.kind, "frame": frame}
        for chamber in (chamber for chamber in Chamber if (truth == chamber).any()):
            row[f"{chamber.name.lower()}_dice"] = dice(masks[frame] == chamber, truth == chamber)
        if view:
            true_mm = mitral_hinges(truth) * labelled.cine.pixel_mm
            row["mitral_hinge_error_mm"] = hinge_error_mm(view.outlines.hinges_mm(Chamber.LV)[frame], true_mm)
        yield row | {"lv_passes_checks": float(bool(view and view.sound))}


def frame_scores(views: Sequence[LabelledView], steps: Steps) -> pd.DataFrame:
    return pd.DataFrame(row for view in views for row in scored_frames(view, steps))


def long_axis_table(scores: pd.DataFrame) -> pd.DataFrame:
    if scores.empty:
        return pd.DataFrame()
    figures = scores.melt("view", list(scores.select_dtypes(float)), "figure").dropna()
    return figures.groupby(["view", "figure"]).agg(
        frames=("value", "count"), mean=("value", "mean"), median=("value", "median")
    )
