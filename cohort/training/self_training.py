"""Learning from partial labels, such as the LV cavity alone, without taking on their convention.

A teacher that learned from full labels draws the contours. The partial labels say where to believe it,
and where the base lies.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.metrics.overlap import dice
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import Location
from cohort.kernels.segmentation.outputs import MITRAL, TRICUSPID
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Array, Cine, Label, LabelledStack
from cohort.training.targets import UNKNOWN_MM, Targets, as_labelled, first_slice, valve_bounds_mm

AGREEING_DICE = 0.8
SMALL_CAVITY_MM2, SMALL_AGREEING_DICE = 400.0, 0.55  # Near the apex, one pixel's width moves Dice far.
OWN_LABEL_TRUST = 0.4
RV_DOUBTFUL_WITHIN_MM = 10.0  # Of the LV's first slice. There nothing checks the teacher's RV.
FULL_RV_SHARE = 0.3
VALVES_APART_MM = 12.0
TEACHER_SLACK_MM = 3.0
HEART_REACH_MM = 85.0


def base_offset_mm(stacks: Sequence[LabelledStack], taught: Sequence[Array]) -> float:
    """How much deeper the teacher puts the base than these labels do, over the stacks that run past it."""
    offsets_mm = []
    for stack, masks in zip(stacks, taught, strict=True):
        theirs, cavities = first_slice(stack.masks, Label.LV), (masks == Label.LV).sum((1, 2))
        if theirs and cavities.any():
            ours = int(np.argmax(cavities >= cavities.max() / 2))
            offsets_mm.append(np.clip(ours - theirs, -2, 2) * stack.slice_spacing_mm)
    return float(np.mean(offsets_mm)) if offsets_mm else 0.0


def agrees(own: Array, taught: Array, pixel_mm: tuple[float, float]) -> bool:
    own_cavity, taught_cavity = own == Label.LV, taught == Label.LV
    if not own_cavity.any() and not taught_cavity.any():
        return True
    is_small = own_cavity.sum() * np.prod(pixel_mm) < SMALL_CAVITY_MM2
    return dice(own_cavity, taught_cavity) >= (SMALL_AGREEING_DICE if is_small else AGREEING_DICE)


def taught_valve_bounds_mm(stack: LabelledStack, taught: Array, offset_mm: float) -> Array:
    """The mitral valve by the labels, moved to the teacher's convention; the tricuspid by the teacher."""
    bounds_mm = valve_bounds_mm(stack)
    bounds_mm[MITRAL] += offset_mm
    bounds_mm[TRICUSPID] = bounds_mm[MITRAL] + [-VALVES_APART_MM, VALVES_APART_MM]
    rv_areas = (taught == Label.RV).sum((1, 2))
    first_mm = np.argmax(rv_areas > FULL_RV_SHARE * rv_areas.max()) * stack.slice_spacing_mm
    if bounds_mm[TRICUSPID, 0] < first_mm - stack.slice_spacing_mm / 2 < bounds_mm[TRICUSPID, 1]:
        bounds_mm[TRICUSPID] = (
            first_mm - stack.slice_spacing_mm - TEACHER_SLACK_MM,
            first_mm + TEACHER_SLACK_MM,
        )
    if first_slice(stack.masks, Label.LV) == 0:  # Nobody has said that such a stack is whole.
        bounds_mm[:, 0] = -UNKNOWN_MM
    return bounds_mm


def taught_targets(stack: LabelledStack, taught: Array, offset_mm: float) -> Targets:
    """Slices on which the two agree get the teacher's masks. The rest keep their own, but for the edges."""
    masks, drawn, trust = stack.masks.copy(), stack.drawn.copy(), np.ones(stack.masks.shape, np.float32)
    first = first_slice(stack.masks, Label.LV) or 0
    for index in range(len(masks)):
        if index >= first and agrees(stack.masks[index], taught[index], stack.pixel_mm):
            masks[index], drawn[index] = taught[index], True
            if (index - first) * stack.slice_spacing_mm <= RV_DOUBTFUL_WITHIN_MM:
                masks[index][masks[index] == Label.RV], drawn[index, Label.RV] = Label.BACKGROUND, False
        else:
            is_edge = ndimage.morphological_gradient(stack.masks[index], 3) > 0
            trust[index] = np.where(is_edge, 0, OWN_LABEL_TRUST)
    bounds_mm = taught_valve_bounds_mm(stack, taught, offset_mm)
    return Targets(replace(stack, masks=masks, drawn=drawn), trust, bounds_mm, by_teacher=True)


def teachers_masks(stack: LabelledStack, teacher: Segmenter) -> Array:
    """Around the labels. The last slice is given twice, so that even one labelled slice makes a stack."""
    images = np.concatenate([stack.images, stack.images[-1:]])[:, None]
    cine = Cine(images, stack.pixel_mm, np.arange(len(images)) * stack.slice_spacing_mm, np.eye(4))
    centre_mm = np.argwhere(stack.masks).mean(0)[1:] * stack.pixel_mm
    location = Location(Orientation((), False), centre_mm - HEART_REACH_MM, centre_mm + HEART_REACH_MM)
    return segment(cine, location, teacher).masks[:-1, 0]


def with_teacher(stacks: Sequence[LabelledStack], teacher: Segmenter) -> list[Targets]:
    """Labels without the LV cavity can't check the teacher, and are learned from as they are."""
    checked = [stack for stack in stacks if (stack.masks == Label.LV).any()]
    taught = [teachers_masks(stack, teacher) for stack in checked]
    offset_mm = base_offset_mm(checked, taught)
    others = [as_labelled(stack) for stack in stacks if not (stack.masks == Label.LV).any()]
    return [taught_targets(*pair, offset_mm) for pair in zip(checked, taught, strict=True)] + others
