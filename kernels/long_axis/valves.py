"""What the long axis says of where the ventricles end in the short-axis stack."""

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.placement import DEPTH
from cohort.kernels.long_axis.views import LongAxis
from cohort.kernels.segmentation.valves import ValvePlanes
from cohort.kernels.values import Array

# For the mitral and the tricuspid valve, in that order: the outlines that end at its hinges.
SEEN_BY = (Chamber.LV, Chamber.RA)
# The long axis's say in each valve's motion. It sees the mitral ring in up to three planes, the tricuspid in one.
MOTION_SHARES = (0.7, 0.5)
# How far a plane may lie from its hinges, on average over the beat. The RV goes on into its outflow tract.
LEEWAYS_MM = (5.0, 15.0)


def valve_depths_mm(long_axis: LongAxis, chamber: Chamber) -> Array | None:
    """(stack frame,) the mean depth of a valve's hinges in the sound views, without their breath-hold shifts."""
    depths_mm = [
        placement.in_stack(view.outlines.valve_mm(chamber))[:, DEPTH]
        for view, placement in long_axis.anchors(chamber)
    ]
    return np.mean(depths_mm, 0) if depths_mm else None


def apex_depth_mm(long_axis: LongAxis, heart: Heart) -> float | None:
    """Of the LV's cavity at ED."""
    depths_mm = [
        placement.in_stack(view.outlines.far_end_mm(Chamber.LV))[heart.phases[0], DEPTH]
        for view, placement in long_axis.anchors(Chamber.LV)
    ]
    return float(np.mean(depths_mm)) if depths_mm else None


def combined_planes(planes: ValvePlanes, long_axis: LongAxis) -> ValvePlanes:
    """The short axis's planes, moving more as the hinges do, and kept within a leeway of them.

    Where a ventricle ends in a stack is a convention, which lies a few millimetres from the hinges. The leeway
    keeps that convention, so that volumes with and without long-axis views can share a table.
    """
    depth_mm = planes.depth_mm.astype(float)
    for valve, (chamber, share, leeway_mm) in enumerate(zip(SEEN_BY, MOTION_SHARES, LEEWAYS_MM, strict=True)):
        if (hinges_mm := valve_depths_mm(long_axis, chamber)) is not None:
            difference_mm = hinges_mm - depth_mm[:, valve]
            offset_mm = difference_mm.mean()
            past_leeway_mm = offset_mm - offset_mm.clip(-leeway_mm, leeway_mm)
            depth_mm[:, valve] += share * (difference_mm - offset_mm) + past_leeway_mm
    return ValvePlanes(depth_mm)


def base_gap_mm(long_axis: LongAxis, heart: Heart) -> float | None:
    """How far the mitral valve lies beyond the basal edge of the stack at its farthest; 0 if it is inside."""
    if (mitral_mm := valve_depths_mm(long_axis, Chamber.LV)) is None:
        return None
    return max(0.0, float(heart.depth_mm[0] - heart.spacing_mm / 2 - mitral_mm.min()))
