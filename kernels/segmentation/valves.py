"""Where each ventricle ends: one plane for each valve, which moves smoothly through the beat."""

from dataclasses import dataclass

import numpy as np
import torch

from cohort.kernels.geometry.beat import harmonic_weights
from cohort.kernels.segmentation.outputs import (
    CAVITY_BELOW,
    DEEPEST_MM,
    LABELS_BELOW,
    VALVES,
    depth_spread_mm,
)
from cohort.kernels.values import Array, Label, slabs_mm, usual_gap_mm

HARMONICS, LEAST_FRAMES_TO_SMOOTH = 4, 12
MID_BEAT_WEIGHT = 0.3
OWN_MOTION_SHARE = 0.4  # Of a plane's motion that is not in step with the LV's filling. The rest is noise.
DRAWN_SHARE = 0.5
VOTING_ROUNDS = 3
OUTVOTED_MM = 8.0
NEAR_PLANE_MM = 5.0
# On training patients, the votes for the tricuspid valve lie this much basal of ACDC's base.
OFFSETS_MM = np.array([0.0, 1.5])
# The fine network's area over the fast one's, for a slice that it leaves out and for one that it draws whole.
ABSENT_RATIO, PRESENT_RATIO = 0.05, 0.85
LEAST_AREA_MM2 = 20.0


def ventricles_share(below_mm: Array, gap_mm: float) -> Array:
    """Of a slice whose middle lies this far below a valve."""
    return np.asarray((below_mm / gap_mm + 0.5).clip(0, 1))


@dataclass(frozen=True)
class ValvePlanes:
    """depth_mm: (frame, valve) of the mitral and tricuspid planes along the base-first stack.

    The first slice's middle is at 0, so a plane well under minus half a spacing means that slices are missing.
    By ACDC's convention, a slice is ventricle if its middle lies below the plane.
    """

    depth_mm: Array

    @classmethod
    def of_masks(cls, areas_mm2: Array, slice_mm: Array) -> ValvePlanes:
        """At the top of each ventricle's first slice, from (slice, frame, label) areas."""
        tops_mm = slice_mm - slabs_mm(slice_mm) / 2
        firsts = [(areas_mm2[:, :, CAVITY_BELOW[valve]] > 0).argmax(0) for valve in VALVES]
        return cls(tops_mm[np.transpose(firsts)])

    def shares(self, slice_mm: Array) -> Array:
        """(slice, frame, label) how much of each slice lies on the ventricle's side of its valve."""
        below = ventricles_share(slice_mm[:, None, None] - self.depth_mm, usual_gap_mm(slice_mm))
        shares = np.ones((*below.shape[:2], len(Label)))
        for valve in VALVES:
            shares[:, :, LABELS_BELOW[valve]] = below[:, :, valve, None]
        return shares


def voted_planes_mm(depths_mm: Array, slice_mm: Array) -> Array:
    """(frame, valve) from each slice's own (slice, frame, valve) depth below the valves; NaN has no vote.

    The whole stack says roughly where a plane is, so that one slice can't move it far. The slices beside it
    then say exactly where: those further off know only how long the usual ventricle is.
    """
    has_vote = ~np.isnan(depths_mm)
    depths_mm = np.where(has_vote, depths_mm, DEEPEST_MM)
    votes_mm = slice_mm[:, None, None] - depths_mm
    # A slice that only knows itself to be far from the valve says nothing of where that is.
    is_telling = 1 / (1 + np.exp((depths_mm - 0.8 * DEEPEST_MM).clip(-50, 50) / 2))
    precision = has_vote * is_telling / depth_spread_mm(torch.from_numpy(depths_mm)).numpy() ** 2 + 1e-12

    def agreement(planes_mm: Array) -> Array:
        return np.asarray(1 / (1 + ((votes_mm - planes_mm) / OUTVOTED_MM) ** 2))

    def nearness(planes_mm: Array) -> Array:
        apart = (slice_mm[:, None, None] - planes_mm) / NEAR_PLANE_MM
        return np.asarray(has_vote / (1 + apart**2) ** 2 + 1e-12)

    planes_mm = np.average(votes_mm, 0, precision)
    for _ in range(VOTING_ROUNDS):
        planes_mm = np.average(votes_mm, 0, precision * agreement(planes_mm))
    for _ in range(VOTING_ROUNDS):
        planes_mm = np.average(votes_mm, 0, nearness(planes_mm) * agreement(planes_mm))
    return np.asarray(planes_mm)


def smoothed_planes(planes_mm: Array, keys: list[int], phases: Array, filling: Array) -> ValvePlanes:
    """For every frame, from the (key, valve) planes. Too few frames to show a curve are left as they are.

    filling: (frame,) any measure of how full the LV is. The valves move in step with it, and it is much less
    noisy than the votes. Those count most near ED and ES, the only phases that are ever labelled.
    """
    if len(keys) < LEAST_FRAMES_TO_SMOOTH:
        return ValvePlanes(planes_mm[np.argsort(keys)])
    fullness = np.interp(filling, [filling.min(), filling.max() + 1e-9], [-1, 1])
    line = np.column_stack([np.ones_like(fullness), fullness])
    weights = np.hypot(fullness[keys, None], MID_BEAT_WEIGHT)
    in_step_mm = line @ np.linalg.lstsq(weights * line[keys], weights * planes_mm)[0]
    rest_mm = harmonic_weights(phases[keys], phases, HARMONICS) @ (planes_mm - in_step_mm[keys])
    return ValvePlanes(in_step_mm + OWN_MOTION_SHARE * rest_mm)


@dataclass(frozen=True)
class SecondOpinion:
    """How much of each outline a network draws that has learned to stop at the valves, as the experts do.

    presence: (slice, frame, valve) from 0 to 1.
    below_mm: (slice, frame, valve) each slice's depth below the plane that is in question.
    """

    presence: Array
    below_mm: Array
    gap_mm: float

    @classmethod
    def of(cls, drawn_mm2: Array, outlined_mm2: Array, below_mm: Array, gap_mm: float) -> SecondOpinion:
        """From (slice, frame, valve) areas of the cavities. Two networks never draw quite the same area."""
        ratios = drawn_mm2 / (outlined_mm2 + LEAST_AREA_MM2)
        return cls(np.interp(ratios, [ABSENT_RATIO, PRESENT_RATIO], [0, 1]), below_mm, gap_mm)

    def near(self, distance_mm: Array) -> Array:
        """1 within a slice of the plane, and 0 from two slices away."""
        return np.asarray(np.interp(distance_mm, [self.gap_mm, 2 * self.gap_mm], [1, 0]))

    @property
    def moves_mm(self) -> Array:
        """(frame, valve) how much deeper a plane would have to lie to count as much as was drawn."""
        surplus = ventricles_share(self.below_mm, self.gap_mm) - self.presence
        return np.asarray((self.near(np.abs(self.below_mm)) * surplus).sum(0) * self.gap_mm)

    @property
    def trust_in_walls(self) -> Array:
        """(slice, frame, valve). Where it stops short at a valve, it says nothing of where the wall is."""
        return np.asarray(1 - self.near(self.below_mm) * (1 - self.presence))


def through(values: Array, frames: list[int], lv_ml: Array) -> Array:
    """(frame, column) from values at a few frames, carried to the rest by how full the LV is."""
    order = np.argsort(lv_ml[frames])
    carried = np.transpose([np.interp(lv_ml, lv_ml[frames][order], column[order]) for column in values.T])
    carried[frames] = values
    return carried


def counted_shares(areas_mm2: Array, shares: Array) -> Array:
    """(slice, frame, label) how much each drawn slice counts for; 0 for a slice that is not drawn.

    A slice is drawn where half of it or more is ventricle. A lesser part is counted with the slice below it,
    whose share then passes 1. So volumes follow a plane without a step, and still come from the masks alone.
    """
    is_drawn = shares >= DRAWN_SHARE
    slivers_mm2 = np.where(is_drawn, 0, shares * areas_mm2)
    counted = shares * is_drawn
    counted[1:] += is_drawn[1:] * slivers_mm2[:-1] / np.where(areas_mm2[1:] > 0, areas_mm2[1:], np.inf)
    return np.asarray(counted)
