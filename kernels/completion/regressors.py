"""The terms of the coverage model's two regressions: of the outermost slice's level, and of missing areas."""

import numpy as np

from cohort.kernels.completion.end_profile import SMALL_AREA_MM2, EndProfile
from cohort.kernels.values import Array

VALVE_LEVELS_MM = (-15.0, 50.0)
LENGTH_UNIT_MM = 10.0
LEAST_SPACING_MM = 8.0  # A level is no surer for thinner slices, so they must not make an end seem shorter.
FAR_MM = 30.0
USUAL_AREA_MM2 = 500.0


def level_terms(profile: EndProfile) -> Array:
    """(term,), each in millimetres or of a like size."""
    fullness = profile.probed_mm2[:2] / (profile.largest_mm2 + SMALL_AREA_MM2)
    radii_mm = np.sqrt(profile.probed_mm2[:2] / np.pi)
    parts = [
        profile.seen_mm,
        LENGTH_UNIT_MM * fullness,
        radii_mm / 3,
        np.array([3 * max(profile.spacing_mm, LEAST_SPACING_MM), 100.0]),
    ]
    if profile.by_valves_mm is not None:
        parts.append(profile.by_valves_mm.clip(*VALVE_LEVELS_MM))
    return np.concatenate([np.ravel(part) for part in parts])


def area_terms(profile: EndProfile, levels_mm: Array, count: int) -> Array:
    """(slice, phase, structure, term) for `count` missing slices, nearest first."""
    outward_mm = profile.spacing_mm * np.arange(1, count + 1)[:, None]
    own_levels_mm = levels_mm - outward_mm
    fullness = np.clip(own_levels_mm / profile.spacing_mm, 0, None)
    is_last = np.arange(count)[:, None] == count - 1
    by_level = [
        1.0,
        fullness.clip(max=1),
        is_last * fullness.clip(max=2),
        own_levels_mm.clip(0, FAR_MM) / FAR_MM,
        outward_mm / FAR_MM,
    ]
    outermost, next_inward = profile.probed_mm2[:2]
    by_area = [outermost, next_inward, profile.largest_mm2, outermost[:, :1], USUAL_AREA_MM2]
    weights, areas_mm2 = (np.stack(np.broadcast_arrays(*terms), -1) for terms in (by_level, by_area))
    products = np.einsum("spw,pca->spcwa", weights, areas_mm2)
    return np.asarray(products.reshape(count, *outermost.shape, len(by_level) * len(by_area)))
