"""How well the mesh follows the labels, and how well quality control catches failures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cohort.evaluation.bootstrap import bootstrap_means
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.metrics.overlap import dice, surface_distances_mm
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.shape.contours import find_contours
from cohort.kernels.shape.fit import expand, fit_by_appearance, fit_heart
from cohort.kernels.shape.sections import mesh_masks
from cohort.kernels.values import Label, VisitError
from cohort.pipeline.models import Models
from cohort.storage.inputs.labelled import Reference
from cohort.synthetic.damage import FAILURE_DICE, UNSEEN_DAMAGE, damaged, mean_dice

ROUNDS = 3


def mesh_scores(reference: Reference, models: Models) -> dict[str, float]:
    try:
        location = locate(reference.cine, models.locator)
        heart = Heart.of(
            reference.cine, segment(reference.cine, location, models.segmenter).masks, location.orientation
        )
        fit = fit_heart(heart, (), models.shape)
        contours = find_contours(heart, fit.contours.axes, slice(None))
        by_appearance = fit_by_appearance(heart, contours, models.shape.fitter, models.shape.appearance)
    except VisitError:
        return {"fitted": 0}
    labels, scores = location.orientation.view(reference.masks), {"fitted": 1.0}
    for name, vertices in (("mesh", expand(fit.compact)), ("appearance_only", by_appearance)):
        masks = mesh_masks(vertices, heart, fit.contours.axes)
        for label in list(Label)[1:]:
            scores[f"{name}_{label.name.lower()}_dice"] = dice(masks == label, labels == label)
        for surface, distance_mm in surface_distances_mm(masks, labels, heart.pixel_mm).items():
            scores[f"{name}_{surface}_contour_distance_mm"] = distance_mm
    return scores


def mesh_table(references: Sequence[Reference], models: Models) -> pd.DataFrame:
    return bootstrap_means(pd.DataFrame(mesh_scores(reference, models) for reference in references))


def verdicts(reference: Reference, models: Models, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    """For the subject as it is, and under kinds of damage that the forest wasn't trained on."""
    cine, networks = reference.cine, (models.locator, models.segmenter)
    try:
        location = locate(cine, models.locator)
    except VisitError:
        return
    sound = segment(cine, location, models.segmenter)
    for damage in (None, *UNSEEN_DAMAGE * ROUNDS):
        try:
            scan, found = damaged(damage, cine, sound, networks, rng) if damage else (cine, sound)
            heart, overlap = (
                Heart.of(scan, found.masks, location.orientation),
                mean_dice(found.masks, reference.masks),
            )
            assert found.evidence
            score = models.judge.score(heart, found.evidence.uncertainty, models.shape)
            is_caught = any(implausibilities(heart)) or score < models.judge.threshold
        except VisitError:
            continue  # The visit fails outright, so there is no segmentation to judge.
        kind = damage.__name__ if damage else "undamaged"
        yield {"kind": kind, "is_failure": overlap < FAILURE_DICE, "flagged_pct": 100 * is_caught}


def quality_table(references: Sequence[Reference], models: Models) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    cases = pd.DataFrame(row for reference in references for row in verdicts(reference, models, rng))
    if cases.empty:
        return cases
    failures, is_undamaged = cases[cases["is_failure"]], cases["kind"] == "undamaged"
    groups = {"sound, undamaged": cases[~cases["is_failure"] & is_undamaged], "all failures": failures}
    groups |= {f"failures: {kind}": group for kind, group in failures.groupby("kind")}
    return bootstrap_means(pd.DataFrame({name: group["flagged_pct"] for name, group in groups.items()}))
