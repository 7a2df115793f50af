"""Segmenting and judging the acquired slices."""

from dataclasses import dataclass, replace

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.segmentation.corrections import with_base_at, with_frames_drawn
from cohort.kernels.segmentation.labelling import Effort
from cohort.kernels.segmentation.locate import Location
from cohort.kernels.segmentation.segment import Request, Segmentation, segment
from cohort.kernels.values import Finding, VisitError
from cohort.pipeline.steps import Steps


@dataclass(frozen=True)
class Attempt:
    found: Segmentation
    quality_score: float
    findings: list[Finding]
    notes: tuple[str, ...] = ()


def best_attempt(cutout: Cutout, location: Location, steps: Steps) -> Attempt:
    """What the networks drew and the checks doubt is segmented again."""
    first = attempt(cutout, location, steps, thorough=False)
    if not first.findings or first.found.evidence is None:
        return first
    again = attempt(cutout, location, steps, thorough=True)
    best = max(first, again, key=lambda tried: (not tried.findings, tried.quality_score))
    return replace(
        best, notes=("segmented twice, the second time more thoroughly; the better result is kept",)
    )


def attempt(cutout: Cutout, location: Location, steps: Steps, thorough: bool) -> Attempt:
    judge = steps.models.judge
    with steps.timed("segment"):
        found = corrected_segmentation(cutout, location, steps, thorough)
    with steps.timed("measure"):
        heart = found.heart
    with steps.timed("quality"):
        findings = list(implausibilities(heart))
        uncertainty = found.evidence.uncertainty if found.evidence else judge.usual_uncertainty
        score = judge.score(heart, uncertainty, steps.models.shape)
    if score < judge.threshold:
        message = f"its quality score is {score:.2f}, under {judge.threshold:.2f}"
        findings.append(Finding("doubtful segmentation", message))
    return Attempt(found, score, [cutout.renumbered(finding) for finding in findings])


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
