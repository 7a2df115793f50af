"""From one scan to its masks, its 3D fit and its rows."""

from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.completion.complete import Completion, complete
from cohort.kernels.completion.shortfall import Landmarks
from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.valves import apex_depth_mm, valve_depths_mm
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.shape.fit import fit_heart
from cohort.kernels.values import CompactFit, Derived, Finding, Imputed, Scan, VisitError
from cohort.pipeline import long_axis, rows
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
    if scan.short_axis is None:
        return analyse_views_alone(scan, steps)
    models, timed, correction = steps.models, steps.timed, steps.correction
    with timed("locate"):
        cutout = Cutout.of(scan.short_axis).without(correction.dropped_slices)
    # Quality is judged before anything is imputed, so that imputing can't change an acquired value.
    acquired = best_attempt(cutout, steps)
    with timed("long axis"):
        views = long_axis.long_axis_of(scan, acquired.found, steps)
        found = long_axis.constrained(acquired.found, views, steps)
        view_masks = views.masks()
    with timed("complete"):
        landmarks = Landmarks(
            valves_mm=acquired.found.seen_planes_mm,
            mitral_mm=valve_depths_mm(views, Chamber.LV),
            apex_mm=apex_depth_mm(views, found.heart),
            base_is_whole=correction.base_slice is not None,
        )
        impute = steps.impute and correction.impute
        completion = complete(found.heart, models.coverage, models.cascade, landmarks, impute)
    findings, fit = [*scan.doubts, *acquired.findings, *completion.doubts], None
    with timed("measure"):
        indices = rows.description(scan, [*scan.notes, *acquired.notes])
        indices |= rows.volumetric(found.cine, found.heart, completion)
        indices |= {"base_first": not found.turn.reverses_slices, "quality_score": acquired.verdict.score}
        indices |= long_axis.indices(views, found.heart)
        tables = {"curves": rows.curves(found.cine, completion.heart) | long_axis.atrial_curves(views)}
    with timed("shape"):
        try:
            fit = fit_heart(completion.heart, long_axis.guides(views), models.shape)
            mesh_indices, tables["regional"] = rows.of_fit(fit, completion, models.shape)
            indices |= mesh_indices
        except VisitError as error:
            findings.append(error.finding("doubt"))
    derived = to_store(acquired.cutout, found, completion, fit.compact if fit else None)
    return Analysis(replace(derived, long_axis_masks=view_masks), indices, tables, findings)


def analyse_views_alone(scan: Scan, steps: Steps) -> Analysis:
    """The views are all that such a visit has, so it is flagged if they give no value."""
    with steps.timed("long axis"):
        views = long_axis.long_axis_of(scan, None, steps)
        derived = Derived(None, long_axis_masks=views.masks())
    if not views.views:
        raise VisitError(views.findings[0].cause, views.findings[0].message)
    indices = rows.description(scan, [*scan.notes, "no short axis, so only long-axis values"])
    indices |= long_axis.indices(views, None)
    if view := views.four_chamber(Chamber.LV):
        curves = rows.frames(view.cine) | long_axis.atrial_curves(views)
        return Analysis(derived, indices, {"curves": curves}, list(scan.doubts))
    return Analysis(derived, indices, {}, [replace(each, severity="doubt") for each in views.findings])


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
