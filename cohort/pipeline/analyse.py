"""From one scan to its masks, its 3D fit and its rows."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.completion.complete import Completion, complete
from cohort.kernels.completion.shortfall import Landmarks
from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.shape.fit import fit_heart
from cohort.kernels.values import CompactFit, Derived, Finding, Imputed, Scan, VisitError
from cohort.pipeline import rows
from cohort.pipeline.acquired import best_attempt
from cohort.pipeline.steps import Steps


@dataclass(frozen=True)
class Analysis:
    """`rows` are those of the tables other than the indices."""

    derived: Derived
    indices: rows.Row
    rows: dict[str, rows.Rows]
    findings: list[Finding]


def analyse(scan: Scan, steps: Steps) -> Analysis:
    models, timed, correction = steps.models, steps.timed, steps.correction
    with timed("locate"):
        cutout = Cutout.of(scan.stack).without(correction.dropped_slices)
    # Quality is judged before anything is imputed, so that imputing can't change an acquired value.
    acquired = best_attempt(cutout, steps)
    cutout, found = acquired.cutout, acquired.found
    with timed("complete"):
        landmarks = Landmarks(found.seen_planes_mm, base_is_whole=correction.base_slice is not None)
        impute = steps.impute and correction.impute
        completion = complete(found.heart, models.coverage, models.cascade, landmarks, impute)
    findings, fit = [*scan.doubts, *acquired.findings, *completion.doubts], None
    with timed("measure"):
        indices = rows.description(scan, [*scan.notes, *acquired.notes])
        indices |= rows.volumetric(found.cine, found.heart, completion)
        indices |= {"base_first": not found.turn.reverses_slices, "quality_score": acquired.verdict.score}
        tables = {"curves": rows.curves(found.cine, completion.heart)}
    with timed("shape"):
        try:
            fit = fit_heart(completion.heart, scan.long_axes, models.shape)
            mesh_indices, tables["regional"] = rows.of_fit(fit, completion, models.shape)
            indices |= mesh_indices
        except VisitError as error:
            findings.append(error.finding("doubt"))
    return Analysis(
        to_store(cutout, found, completion, fit.compact if fit else None), indices, tables, findings
    )


def to_store(cutout: Cutout, found: Segmentation, completion: Completion, fit: CompactFit | None) -> Derived:
    """Turned and padded back to the source's own layout."""
    turn, heart, is_new, imputed = found.turn, completion.heart, completion.is_imputed, None
    in_source_order = slice(None, None, -1 if turn.reverses_slices else 1)
    if is_new.any():
        depth_mm = heart.depth_mm[is_new][in_source_order]
        slice_mm = found.cine.slice_mm[-1] - depth_mm if turn.reverses_slices else depth_mm
        imputed = cutout.placed(
            Imputed(turn.undo(heart.pixels[is_new]), turn.undo(heart.masks[is_new]), slice_mm)
        )
    masks = cutout.in_all_slices(cutout.padded(found.masks))
    shares = cutout.in_all_slices(np.ascontiguousarray(found.counted[in_source_order]))
    return Derived(masks, imputed, fit, shares)
