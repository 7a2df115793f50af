"""What a labelled stack teaches the segmenter: where the walls are, and apart from that where the ventricles end.

Labels stop dead at the valves. A network that learned them as they are would have to decide, pixel by pixel,
whether a basal slice is ventricle or atrium, and would draw fragments where it can't. So each ventricle's
outline is carried one slice past its valve, and the valve's place is taught as each slice's depth below it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cohort.kernels.geometry.window import context_step
from cohort.kernels.segmentation.outputs import CAVITY_BELOW, LABELS_BELOW, VALVES
from cohort.kernels.values import Array, Label, LabelledStack

PAST_VALVE_TRUST = 0.15
PAST_VALVE_MARGIN_MM = 12.0
UNKNOWN_MM = 1000.0


@dataclass(frozen=True)
class Targets:
    """trust: (slice, row, column) the weight of each pixel's label, from 0 to 1.

    valve_bounds_mm: (valve, 2) the least and greatest depth of each valve, the first slice being at 0.
    by_teacher: whether a network drew most of the masks.
    """

    stack: LabelledStack
    trust: Array
    valve_bounds_mm: Array
    by_teacher: bool = False

    @property
    def depth_bounds_mm(self) -> Array:
        """(slice, valve, 2) the least and greatest depth of each slice below each valve."""
        slice_mm = np.arange(len(self.trust)) * self.stack.slice_spacing_mm
        return np.asarray(slice_mm[:, None, None] - self.valve_bounds_mm[:, ::-1])


def first_slice(masks: Array, label: Label) -> int | None:
    held = np.flatnonzero((masks == label).any((1, 2)))
    return int(held[0]) if len(held) else None


def valve_bounds_mm(stack: LabelledStack) -> Array:
    """Each valve lies between its ventricle's first slice and the one before."""
    bounds_mm = np.tile([-UNKNOWN_MM, UNKNOWN_MM], (len(VALVES), 1))
    for valve in VALVES:
        if (first := first_slice(stack.masks, CAVITY_BELOW[valve])) is not None:
            bounds_mm[valve] = np.array([first - 1, first]) * stack.slice_spacing_mm
    return bounds_mm


def as_labelled(stack: LabelledStack) -> Targets:
    return Targets(stack, np.ones(stack.masks.shape, np.float32), valve_bounds_mm(stack))


def carried_past_valves(targets: Targets) -> Targets:
    """With each ventricle's first outline repeated just above it, and little trust in all that lies there."""
    stack, trust = targets.stack, targets.trust.copy()
    masks, is_labelled = stack.masks.copy(), stack.masks > 0
    for valve in VALVES:
        if first := first_slice(stack.masks, CAVITY_BELOW[valve]):
            outline = np.isin(stack.masks[first], LABELS_BELOW[valve])
            above = masks[max(0, first - context_step(stack.slice_spacing_mm)) : first]
            np.copyto(above, stack.masks[first], where=outline & (above == Label.BACKGROUND))
            ventricle = np.isin(stack.masks[first : first + 2], LABELS_BELOW[valve]).any(0)
            is_near = ndimage.distance_transform_edt(~ventricle, stack.pixel_mm) < PAST_VALVE_MARGIN_MM
            trust[:first][is_near & ~is_labelled[:first]] = PAST_VALVE_TRUST
    return replace(targets, stack=replace(stack, masks=masks), trust=trust)
