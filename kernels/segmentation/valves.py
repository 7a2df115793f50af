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
DRAWN_SHARE = 0.5
VOTING_ROUNDS = 3
OUTVOTED_MM = 8.0


@dataclass(frozen=True)
class ValvePlanes:
    """depth_mm: (frame, valve) of the mitral and tricuspid planes along the base-first stack.

    The first slice's middle is at 0, so a plane well under minus half a spacing means that slices are missing.
    By ACDC's convention, a slice is ventricle if its middle lies below the plane.
    """

    depth_mm: Array

    @classmethod
    def of_masks(cls, areas_mm2: Array, slice_mm: Array) -> "ValvePlanes":
        """At the top of each ventricle's first slice, from (slice, frame, label) areas."""
        tops_mm = slice_mm - slabs_mm(slice_mm) / 2
        firsts = [(areas_mm2[:, :, CAVITY_BELOW[valve]] > 0).argmax(0) for valve in VALVES]
        return cls(tops_mm[np.transpose(firsts)])

    def shares(self, slice_mm: Array) -> Array:
        """(slice, frame, label) how much of each slice lies on the ventricle's side of its valve."""
        below = (slice_mm[:, None, None] - self.depth_mm) / usual_gap_mm(slice_mm) + 0.5
        shares = np.ones((*below.shape[:2], len(Label)))
        for valve in VALVES:
            shares[:, :, LABELS_BELOW[valve]] = below[:, :, valve, None].clip(0, 1)
        return shares


def voted_planes_mm(depths_mm: Array, slice_mm: Array) -> Array:
    """(frame, valve) from each slice's own (slice, frame, valve) depth below the valves; NaN has no vote.

    Slices near a plane count most, and one that the others contradict counts little.
    """
    has_vote = ~np.isnan(depths_mm)
    depths_mm = np.where(has_vote, depths_mm, DEEPEST_MM)
    votes_mm, planes_mm = slice_mm[:, None, None] - depths_mm, None
    # A slice that only knows itself to be far from the valve says nothing of where that is.
    is_telling = 1 / (1 + np.exp((depths_mm - 0.8 * DEEPEST_MM).clip(-50, 50) / 2))
    precision = has_vote * is_telling / depth_spread_mm(torch.from_numpy(depths_mm)).numpy() ** 2 + 1e-12
    for _ in range(VOTING_ROUNDS):
        weights = (
            precision if planes_mm is None else precision / (1 + ((votes_mm - planes_mm) / OUTVOTED_MM) ** 2)
        )
        planes_mm = (weights * votes_mm).sum(0) / weights.sum(0)
    return np.asarray(planes_mm)


def smoothed_planes(planes_mm: Array, keys: list[int], phases: Array) -> ValvePlanes:
    """For every frame, from the (key, valve) planes. Too few frames to show a curve are left as they are."""
    if len(keys) < LEAST_FRAMES_TO_SMOOTH:
        return ValvePlanes(planes_mm[np.argsort(keys)])
    return ValvePlanes(harmonic_weights(phases[keys], phases, HARMONICS) @ planes_mm)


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
