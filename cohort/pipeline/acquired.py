"""Segmenting and judging the acquired slices, and trying again where that may help."""

from dataclasses import dataclass, replace

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.quality.assess import Verdict, assess, can_bridge_gaps
from cohort.kernels.quality.image_faults import BLANK
from cohort.kernels.segmentation.corrections import with_base_at, with_frames_drawn
from cohort.kernels.segmentation.locate import Location, locate, locate_masks
from cohort.kernels.segmentation.scores import Effort
from cohort.kernels.segmentation.segment import Request, Segmentation, segment
from cohort.kernels.values import Finding, VisitError
from cohort.pipeline.steps import Steps

MOST_MENDED_SLICES = 2


@dataclass(frozen=True)
class Attempt:
    """`found` and `verdict` are of the slices in `cutout`. `mended` says why any were left out of it."""

    cutout: Cutout
    found: Segmentation
    verdict: Verdict
    mended: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return [*self.mended, *self.verdict.doubts]


def best_attempt(cutout: Cutout, steps: Steps) -> Attempt:
    """A spoilt slice is left out, and doubtful masks of a sound scan are drawn again. Given masks stand."""
    first = attempt(cutout, steps)
    if steps.correction.masks is not None or first.verdict.of_scan:
        return first
    if first.verdict.of_slices:
        return without_spoilt_slices(first, steps) or first
    if first.verdict.of_masks:
        again = attempt(cutout, steps, thorough=True)
        best = max(first, again, key=lambda tried: (not tried.verdict.doubts, tried.verdict.score))
        note = "segmented twice, the second time more thoroughly; the better result is kept"
        return replace(best, notes=(note,))
    return first


def without_spoilt_slices(first: Attempt, steps: Steps) -> Attempt | None:
    """None where that would not be sound. Completion fills the gaps, as it does those of lost slices.

    The networks see each slice with its neighbours, so the whole stack is segmented again.
    """
    spoilt, slices = first.verdict.spoilt_slices, first.cutout.slices
    must_stay = {slices[0], slices[-1], steps.correction.base_slice}
    if len(spoilt) > MOST_MENDED_SLICES or must_stay & set(spoilt):
        return None
    try:
        again = attempt(first.cutout.without(spoilt), steps)
    except VisitError:  # Too little of the heart is left.
        return None
    if not can_bridge_gaps(again.found.heart, first.found.heart.spacing_mm):
        return None

    is_filled = steps.impute and steps.correction.impute
    remedy = "the slices beside it stand in for it" if is_filled else "it is left out, and imputing is off"
    mended = [replace(fault, message=f"{fault.message}, so {remedy}") for fault in first.verdict.of_slices]
    # A blank image is data that was lost on its way here, which the user may be able to fetch again.
    if not is_filled or again.verdict.doubts or any(fault.cause == BLANK for fault in mended):
        return replace(again, mended=tuple(mended))
    as_notes = tuple(replace(fault, severity="note") for fault in mended)
    return replace(again, mended=as_notes, notes=tuple(map(str, mended)))


def attempt(cutout: Cutout, steps: Steps, thorough: bool = False) -> Attempt:
    models = steps.models
    with steps.timed("locate"):
        location = heart_location(cutout, steps)
    with steps.timed("segment"):
        found = corrected_segmentation(cutout, location, steps, thorough)
    with steps.timed("measure"):
        if not found.heart.lv_curve.any():
            raise VisitError("no heart in view", "no frame has a left ventricle")
    with steps.timed("quality"):
        return Attempt(cutout, found, assess(found, cutout.slices, models.judge, models.shape))


def heart_location(cutout: Cutout, steps: Steps) -> Location:
    """A reviewer may draw a heart that the network doesn't find."""
    try:
        return locate(cutout.cine(), steps.models.locator)
    except VisitError:
        masks = steps.correction.masks
        if masks is None or not cutout.taken_from(masks).any():
            raise
        return locate_masks(cutout.cine(), cutout.taken_from(masks))


def corrected_segmentation(cutout: Cutout, location: Location, steps: Steps, thorough: bool) -> Segmentation:
    cine, correction = cutout.cine(), steps.correction
    ed_frame = 0 if steps.ed_is_first_frame and correction.ed_frame is None else correction.ed_frame
    masks = None if correction.masks is None else cutout.taken_from(correction.masks)
    if masks is not None and masks.any((0, 2, 3)).all():
        found = Segmentation.of_masks(cine, masks, location.orientation)
        found, masks = replace(found, ed_frame=ed_frame, es_frame=correction.es_frame), None
    else:
        request = Request(Effort(thorough, steps.every_frame), steps.label, ed_frame, correction.es_frame)
        found = segment(cine, location, steps.models.segmenter, request)
    if correction.base_slice is not None:
        if correction.base_slice not in cutout.slices:
            raise VisitError(
                "base left out", f"slice {correction.base_slice} is the base, and is also left out"
            )
        found = with_base_at(found, cutout.slices.index(correction.base_slice))
    return found if masks is None else with_frames_drawn(found, masks)
