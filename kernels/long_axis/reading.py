"""From a visit's long-axis cines to its views: outlined, named, placed in the stack if there is one, and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cohort.kernels.long_axis import checks
from cohort.kernels.long_axis.checks import note
from cohort.kernels.long_axis.function import lv_length_mm
from cohort.kernels.long_axis.kinds import FOUR_CHAMBER_DEG, Bearings, kind_of, shows_right_atrium
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.network import LongAxisModel
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.long_axis.placement import Plane, place, timing_weights
from cohort.kernels.long_axis.segment import Sighting, find_heart, outline_cine
from cohort.kernels.long_axis.views import ATRIA, LongAxis, Stack, View
from cohort.kernels.metrics.overlap import dice
from cohort.kernels.values import KINDS, Array, Cine, Finding, Kind, LongAxisMask, VisitError

LEAST_GIVEN_DICE = 0.3


def read_long_axis(
    cines: Sequence[Cine], model: LongAxisModel, stack: Stack | None, given: Sequence[LongAxisMask] = ()
) -> LongAxis:
    """A view with a `given` mask is measured from that, and the network draws the others."""
    findings = []
    if stack and stack.axis and not any(stack.is_crossed_by(cine) for cine in cines):
        findings.append(note("long axis not placed", "by their headers the views don't cross the stack"))
        stack = replace(stack, axis=None)
    views = {}
    for mask in given:
        cine = cines[mask.view]
        if misses_the_lv(mask.masks, cine, model):
            findings.append(
                note("long-axis mask not used", f"{mask.kind}: what it labels as the LV lies elsewhere")
            )
        else:
            outlines = Outlines.of_masks(mask.masks, cine.pixel_mm)
            views[mask.kind] = View(mask.view, mask.kind, cine, outlines, given_masks=mask.masks)
    drawn = {view.index for view in views.values()}
    undrawn = {index: cine for index, cine in enumerate(cines) if index not in drawn}
    sightings, passed_over = sighted(undrawn, model, stack)
    for kind, index in named(cines, sightings, stack).items():
        try:
            if kind not in views:
                outlines = outline_cine(cines[index], sightings[index], model, with_right_heart=kind == "4ch")
                views[kind] = View(index, kind, cines[index], outlines)
        except VisitError as error:
            findings.append(note(error.cause, f"{kind}: {error.detail}"))
    if len(views) < len(KINDS):  # Else those were views of other things, which many protocols add.
        findings += passed_over
    if "4ch" not in views:
        findings.append(note("no four-chamber view", "no view shows all four chambers along the LV's axis"))
    result = checked([views[kind] for kind in KINDS if kind in views], stack)
    return replace(result, findings=(*findings, *result.findings))


def misses_the_lv(masks: Array, cine: Cine, model: LongAxisModel) -> bool:
    """Whether the network is sure that the LV is somewhere else. Some tools give the left atrium its number."""
    try:
        outlines = find_heart(cine, model).outlines
    except VisitError:
        return False
    ours = outlines.masks((len(outlines.walls_mm[Chamber.LV]), *masks.shape[1:]), cine.pixel_mm) == Chamber.LV
    is_sure = outlines.sureness[Chamber.LV] >= checks.LEAST_SURENESS[Chamber.LV]
    return is_sure and dice(ours.any(0), (masks == Chamber.LV).any(0)) < LEAST_GIVEN_DICE


def sighted(
    cines: Mapping[int, Cine], model: LongAxisModel, stack: Stack | None
) -> tuple[dict[int, Sighting], list[Finding]]:
    """The cines that show an LV, and why each of the others doesn't."""
    sightings, passed_over = {}, []
    for index, cine in cines.items():
        if stack and stack.axis and not stack.lies_along(cine, stack.axis):
            passed_over.append(note(checks.DISAGREES, f"view {index} doesn't run along the stack's LV"))
            continue
        try:
            sightings[index] = find_heart(cine, model)
        except VisitError as error:
            passed_over.append(note(error.cause, f"view {index}"))
    return sightings, passed_over


def named(cines: Sequence[Cine], sightings: Mapping[int, Sighting], stack: Stack | None) -> dict[Kind, int]:
    """The best view of each kind. Angles count from the stack's septum, or else from the four-chamber view."""
    by_merit = sorted(sightings, key=lambda index: sightings[index].merit)
    bearings, reference = stack.bearings(stack.axis) if stack and stack.axis else None, None
    with_right_atrium = [index for index in by_merit if shows_right_atrium(sightings[index].outlines)]
    if not bearings and with_right_atrium:
        reference = with_right_atrium[-1]
        bearings = Bearings.of_four_chamber(Plane.of(cines[reference]), sightings[reference].outlines)
    kinds = {}
    for index in by_merit:
        angle_deg = bearings.angle_deg(Plane.of(cines[index])) if bearings else None
        if reference is not None and angle_deg is not None and abs(angle_deg) < FOUR_CHAMBER_DEG:
            angle_deg = None  # Files without a true orientation all lie in one plane.
        kinds[kind_of(sightings[index].outlines, angle_deg)] = index
    return kinds


def checked(views: Sequence[View], stack: Stack | None) -> LongAxis:
    """A fault of the LV spoils its whole view, and one of an atrium only that atrium."""
    own_faults = [list(checks.lv_faults(view.cine, view.outlines)) for view in views]
    clear = [view for view, faults in zip(views, own_faults, strict=True) if not faults]
    longest_mm = max((lv_length_mm(view.outlines) for view in clear), default=0)
    results, findings = [], []
    for view, faults in zip(views, own_faults, strict=True):
        faults += [] if faults else checks.length_faults(view.outlines, longest_mm)
        placement, timing, sound = None, timing_of(view, stack), set()
        if stack and stack.axis and not faults:
            placement = place(view.cine, view.outlines, stack.heart, stack.axis, timing)
            faults += checks.stack_faults(view.outlines, placement, stack.heart, stack.axis)
        if not faults:
            sound.add(Chamber.LV)
            for atrium in ATRIA if view.kind == "4ch" else ():
                if of_atrium := list(checks.atrium_faults(view.cine, view.outlines, atrium)):
                    faults += of_atrium
                else:
                    sound.add(atrium)
        has_curves = not stack or len(timing.T) >= min(checks.FRAMES_OF_A_BEAT, len(stack.phases))
        results.append(
            replace(view, placement=placement, timing=timing if has_curves else None, sound=frozenset(sound))
        )
        findings += [replace(fault, message=f"{view.kind}: {fault.message}") for fault in faults]
    return LongAxis(tuple(results), tuple(findings))


def timing_of(view: View, stack: Stack | None) -> Array:
    if stack is None:
        return np.eye(view.cine.pixels.shape[1])
    return timing_weights(view.cine, view.outlines, stack.phases, stack.heart.lv_curve)
