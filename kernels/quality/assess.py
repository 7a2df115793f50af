"""Quality control of one segmented scan: the entry point of this package."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.quality.departures import dim_slices, striped_slices
from cohort.kernels.quality.features import features_of
from cohort.kernels.quality.field_of_view import parts_outside
from cohort.kernels.quality.ghosts import ghosted_slices
from cohort.kernels.quality.image_faults import dark_patches, spoilt_images
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.quality.judge import Judge
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.quality.shared_faults import spoilt_stack
from cohort.kernels.quality.slice_order import misplaced_slices
from cohort.kernels.quality.timing import timing_findings
from cohort.kernels.quality.whole_beat import cine_faults
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Finding, Label, VisitError

MOST_BRIDGED_MM = 25.0
LEAST_COUNTED_SHARE = 0.5


@dataclass(frozen=True)
class Verdict:
    """The doubts about a scan, by what could be done about them.

    of_scan: faults that only another scan would cure.
    of_slices: faults of one slice each, whose place in the stack is not in doubt. Leaving it out may cure them.
    of_masks: doubts about the segmentation, which a second attempt may cure.
    """

    score: float
    of_scan: list[Finding]
    of_slices: list[Finding]
    of_masks: list[Finding]

    @property
    def doubts(self) -> list[Finding]:
        return [*self.of_scan, *self.of_slices, *self.of_masks]

    @property
    def spoilt_slices(self) -> tuple[int, ...]:
        return tuple(sorted({each.slice for each in self.of_slices if each.slice is not None}))


def assess(found: Segmentation, numbers: tuple[int, ...], judge: Judge, kit: ShapeKit) -> Verdict:
    """Judge masks that hold an LV, whoever drew them, and the images under them.

    numbers: the place in the stored scan of each of the cine's slices. Findings name slices by it.
    """
    seen = Inspection.of(found, numbers)
    of_masks = implausibilities(found.heart, seen.view.numbers)
    try:
        score = judge.score(features_of(seen, kit, judge.reads_shape_model))
    except VisitError:  # The masks make no heart that could be fitted.
        score = 0.0
    if score < judge.threshold:
        of_masks.append(doubtful_segmentation(seen, score, judge.threshold))
    return Verdict(score, *image_findings(seen), of_masks)


def image_findings(seen: Inspection) -> tuple[list[Finding], list[Finding]]:
    """Faults of the scan, and of single slices. A fault upsets the checks below it, which then say nothing."""
    view = seen.view
    of_scan = list(parts_outside(seen.found, view.numbers, seen.imaged))
    if shared := list(spoilt_stack(view)):
        return of_scan + shared, list(spoilt_images(view, seen.quality))
    if spoilt := list(spoilt_images(view, seen.quality)) or list(striped_slices(view, seen.departures)):
        return of_scan, spoilt
    if ghosted := list(ghosted_slices(view)):
        return of_scan, ghosted
    if disorder := [*misplaced_slices(view, seen.likeness), *cine_faults(view, seen.timing)]:
        return of_scan + disorder, []
    if dark := list(dark_patches(view, seen.quality)) or list(dim_slices(view, seen.departures)):
        return of_scan, dark
    depths_mm = seen.found.evidence.depths_mm if seen.found.evidence else None
    of_several, late = timing_findings(view, seen.timing, depths_mm)
    return of_scan + of_several, late


def doubtful_segmentation(seen: Inspection, score: float, threshold: float) -> Finding:
    cause, message = "doubtful segmentation", f"its quality score is {score:.2f}, under {threshold:.2f}"
    if seen.found.evidence is None:
        return Finding(cause, message)
    hesitation = seen.found.evidence.hesitation[seen.view.judged]
    place, frame = divmod(int(hesitation.argmax()), hesitation.shape[1])
    number = seen.view.numbers[seen.view.judged[place]]
    message += f", and it is least sure of slice {number} in frame {frame}"
    return Finding(cause, message, slice=number, frame=frame)


def can_bridge_gaps(heart: Heart, spacing_mm: float) -> bool:
    """Whether a blend of the slices on either side can stand for each that was left out.

    It can't where the gap is wide, where the mitral valve passes through it, or where the apex or the RV's base
    may lie in it.
    """
    gaps_mm = np.diff(heart.depth_mm)
    before = np.flatnonzero(gaps_mm > 1.5 * spacing_mm)
    cavity_mm2, shares = heart.areas_mm2[:, :, Label.LV], heart.shares[:, :, Label.LV]
    is_below_valve = (cavity_mm2[before] > 0) & (shares[before] >= LEAST_COUNTED_SHARE)
    ed = heart.phases[0]
    is_above_apex = cavity_mm2[before + 1, ed] > 0
    has_met_rv = np.maximum.accumulate(heart.areas_mm2[:, ed, Label.RV] > 0)[before]
    is_narrow = gaps_mm[before] <= MOST_BRIDGED_MM
    shows_gaps = heart.spacing_mm < 1.5 * spacing_mm  # In a very short stack, a gap may pass for the spacing.
    return bool(shows_gaps and (is_narrow & is_below_valve & has_met_rv & is_above_apex).all())
