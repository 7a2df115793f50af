"""How well the mesh follows the labels."""

from collections.abc import Sequence

import pandas as pd

from cohort.evaluation.bootstrap import bootstrap_means
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.metrics.overlap import dice, surface_distances_mm
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.shape.contours import find_contours
from cohort.kernels.shape.fit import expand, fit_by_appearance, fit_heart
from cohort.kernels.shape.sections import mesh_masks
from cohort.kernels.values import Label, VisitError
from cohort.pipeline.models import Models
from cohort.storage.inputs.labelled import Reference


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
