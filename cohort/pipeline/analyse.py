"""From one scan to its masks, its 3D fit and its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohort.kernels.completion.complete import Completion, complete
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.segmentation.locate import Location, locate
from cohort.kernels.segmentation.segment import Labeller, Segmentation, label_crop, segment
from cohort.kernels.shape.fit import fit_heart
from cohort.kernels.values import Array, Cine, Derived, Finding, Imputed, Scan, VisitError
from cohort.pipeline import rows
from cohort.pipeline.models import Models
from cohort.pipeline.stopwatch import Stopwatch


@dataclass(frozen=True)
class Analysis:
    derived: Derived
    indices: dict[str, Any]
    rows: dict[str, dict[str, list[Any]]]
    doubts: list[Finding]


@dataclass(frozen=True)
class Steps:
    """How to analyse. With `given_masks`, those are measured and the segmenter isn't run."""

    models: Models
    timed: Stopwatch
    impute: bool = True
    label: Labeller = label_crop
    given_masks: Array | None = None


@dataclass(frozen=True)
class Attempt:
    """The acquired slices, segmented and judged."""

    masks: Array
    heart: Heart
    quality_score: float
    doubts: list[Finding]


def analyse(scan: Scan, steps: Steps) -> Analysis:
    cine, models, timed = scan.short_axis, steps.models, steps.timed
    with timed("locate"):
        location = locate(cine, models.locator)
    # Quality is judged before anything is imputed, so that imputing can't change an acquired value.
    acquired, notes = attempt(cine, location, steps), list(scan.notes)
    if acquired.doubts and steps.given_masks is None:
        again = attempt(cine, location, steps, thorough=True)
        acquired = max(acquired, again, key=lambda tried: (not tried.doubts, tried.quality_score))
        notes.append("segmented twice, the second time more thoroughly; the better result is kept")
    with timed("complete"):
        completion = complete(acquired.heart, models.ends, models.cascade, steps.impute)
    doubts, fit = [*scan.doubts, *acquired.doubts, *completion.doubts], None
    with timed("measure"):
        indices = rows.description(scan, notes) | rows.volumetric(cine, acquired.heart, completion)
        indices |= {"base_first": location.base_first, "quality_score": acquired.quality_score}
        tables = {"curves": rows.curves(cine, completion.heart)}
    with timed("shape"):
        try:
            fit = fit_heart(completion.heart, scan.long_axes, models.shape)
            mesh_indices, tables["regional"] = rows.of_fit(fit, completion, models.shape)
            indices |= mesh_indices
        except VisitError as error:
            doubts.append(error.finding("doubt"))
    derived = Derived(
        acquired.masks, imputed_slices(cine, location, completion), fit.compact if fit else None
    )
    return Analysis(derived, indices, tables, doubts)


def attempt(cine: Cine, location: Location, steps: Steps, thorough: bool = False) -> Attempt:
    models, timed = steps.models, steps.timed
    with timed("segment"):
        if steps.given_masks is None:
            found = segment(cine, location, models.segmenter, thorough, steps.label)
        else:
            found = Segmentation(steps.given_masks, models.judge.usual_uncertainty)
    with timed("measure"):
        heart = Heart.of(cine, found.masks, location.orientation)
    with timed("quality"):
        doubts = list(implausibilities(heart))
        score = models.judge.score(heart, found.uncertainty, models.shape)
    if score < models.judge.threshold:
        doubts.append(
            Finding(
                "doubtful segmentation",
                f"its quality score is {score:.2f}, under {models.judge.threshold:.2f}",
            )
        )
    return Attempt(found.masks, heart, score, doubts)


def imputed_slices(cine: Cine, location: Location, completion: Completion) -> Imputed | None:
    """Turned back to the source's own layout."""
    if not completion.is_imputed.any():
        return None
    heart, new, turn = completion.heart, completion.is_imputed, location.orientation
    slice_mm = cine.slice_mm[-1] - heart.depth_mm[new][::-1] if turn.reverses_slices else heart.depth_mm[new]
    pixels, masks = (np.ascontiguousarray(turn.undo(stack[new])) for stack in (heart.pixels, heart.masks))
    return Imputed(pixels, masks, slice_mm)
