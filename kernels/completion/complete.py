"""Completing a stack: find what it lacks, draw that, and say how sure the result is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cohort.kernels.completion.doubts import Limits, completion_doubts, shortfall_doubts
from cohort.kernels.completion.impute import Cascade, between, extend
from cohort.kernels.completion.shortfall import CoverageModel, Landmarks, Shortfall
from cohort.kernels.geometry.heart import End, Heart
from cohort.kernels.metrics.indices import index_intervals, slice_areas_mm2
from cohort.kernels.values import Array, Finding, with_lost_slices

DRAWS = 2000


class NewSlice(NamedTuple):
    """pixels, masks: (frame, row, column)."""

    depth_mm: float
    pixels: Array
    masks: Array


@dataclass(frozen=True)
class Completion:
    """`heart` holds acquired and imputed slices; `added` counts the latter by place.

    limits: each index's 95% interval, where the stack has an open end.
    """

    heart: Heart
    is_imputed: Array
    shortfalls: dict[End, Shortfall]
    added: dict[str, int]
    limits: Limits | None
    doubts: list[Finding]


def complete(
    heart: Heart, coverage: CoverageModel, cascade: Cascade, landmarks: Landmarks, impute: bool = True
) -> Completion:
    shortfalls = coverage.shortfalls(heart, landmarks)
    lost_mm = np.setdiff1d(with_lost_slices(heart.depth_mm), heart.depth_mm)
    new: dict[str, list[NewSlice]] = {"base": [], "apex": [], "middle": []}
    if impute:
        for end, shortfall in shortfalls.items():
            new[end] = slices_beyond(heart, end, shortfall, cascade)
        new["middle"] = [slice_within(heart, depth_mm) for depth_mm in lost_mm]
    whole, is_imputed = merged(heart, [each for slices in new.values() for each in slices])
    limits = index_limits(heart, whole, shortfalls, impute)

    doubts = shortfall_doubts(shortfalls, len(lost_mm), impute)
    if impute or not doubts:  # Else the visit is flagged already, for the plainer reason.
        doubts += completion_doubts(heart, whole, shortfalls, limits)
    added = {place: len(slices) for place, slices in new.items()}
    return Completion(whole, is_imputed, shortfalls, added, limits, doubts)


def slices_beyond(heart: Heart, end: End, shortfall: Shortfall, cascade: Cascade) -> list[NewSlice]:
    if not shortfall.missing:
        return []
    pixels, masks = extend(heart, end, shortfall.areas_mm2, shortfall.levels_mm, cascade)
    reach_mm = np.arange(1, len(pixels) + 1) * heart.spacing_mm
    depths_mm = heart.depth_mm[0] - reach_mm if end == "base" else heart.depth_mm[-1] + reach_mm
    return list(map(NewSlice, depths_mm, pixels, masks, strict=True))


def slice_within(heart: Heart, depth_mm: float) -> NewSlice:
    before, share = divmod(np.interp(depth_mm, heart.depth_mm, np.arange(len(heart.depth_mm))), 1)
    return NewSlice(depth_mm, *between(heart, int(before), float(share)))


def merged(heart: Heart, new: Sequence[NewSlice]) -> tuple[Heart, Array]:
    """The heart with the new slices in their places, and which those are."""
    if not new:
        return heart, np.zeros(len(heart.depth_mm), bool)
    depths_mm, pixels, masks = zip(*new, strict=True)
    depth_mm = np.append(heart.depth_mm, depths_mm)
    order = depth_mm.argsort()

    def joined(acquired: Array, imputed: Sequence[Array] | Array) -> Array:
        slices = [*acquired, *imputed]
        return np.stack([slices[index] for index in order])

    by_slice: dict[str, Any] = {
        "depth_mm": depth_mm[order],
        "pixels": joined(heart.pixels, pixels),
        "masks": joined(heart.masks, masks),
        "areas_mm2": joined(heart.areas_mm2, slice_areas_mm2(np.stack(masks), heart.pixel_mm)),
        "shares": joined(heart.shares, np.ones((len(new), *heart.shares.shape[1:]))),
    }
    return replace(heart, **by_slice), order >= len(heart.depth_mm)


def index_limits(
    acquired: Heart, whole: Heart, shortfalls: Mapping[End, Shortfall], is_imputed: bool
) -> Limits | None:
    """The errors at the two ends are taken to be independent."""
    rng, draws_ml = np.random.default_rng(0), []
    for shortfall in shortfalls.values():
        if shortfall.errors_ml is not None:
            not_added_ml = 0 if is_imputed else shortfall.areas_mm2.sum(0) * acquired.spacing_mm / 1000
            draws_ml.append(rng.choice(shortfall.errors_ml, DRAWS) + not_added_ml)
    if not draws_ml:
        return None
    whole_ml, acquired_ml = whole.volumes_ml[whole.phases], acquired.volumes_ml[whole.phases]
    return Limits(*index_intervals(whole_ml, acquired_ml, np.sum(draws_ml, 0)))
