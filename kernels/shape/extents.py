"""Where each surface starts and ends along the stack, to a fraction of a slice."""

import numpy as np

from cohort.kernels.shape.template import ENDO, EPI
from cohort.kernels.values import Array

BASE, TIP = 0, 1
LEAST_AREA_MM2 = 25.0
LEAST_CAP_MM = 3.0
# For each surface: a basal slice smaller than this share of the next one is partly atrium.
FULL_SLICE_SHARE = (0.65, 0.65, 0.4)
# How many spacings the tip may lie past its last slice: before the next slice, unless the stack ends there.
NEAREST_TIP, FARTHEST_TIP, FARTHEST_UNSEEN_TIP = 0.1, 1.0, 1.3


def extents_mm(areas_mm2: Array, depth_mm: Array, spacing_mm: float) -> Array:
    """(frame, surface, base and tip) depths, from the (frame, surface, slice) areas inside each surface."""
    is_present, last_slice = areas_mm2 > LEAST_AREA_MM2, len(depth_mm) - 1
    first, last = is_present.argmax(-1), last_slice - is_present[..., ::-1].argmax(-1)

    def area_mm2(index: Array) -> Array:
        return np.take_along_axis(areas_mm2, index.clip(0, last_slice)[..., None], -1)[..., 0]

    fullness = np.minimum(1, area_mm2(first) / (area_mm2(first + 1) * FULL_SLICE_SHARE + 1))
    base_mm = depth_mm[first] + spacing_mm * (0.5 - fullness)

    # A half-ellipsoid's area falls in a straight line with the square of the distance from its base.
    # The last two slices give that line, and the tip is where it reaches zero. Distances are in spacings.
    to_last = (depth_mm[last] - base_mm) / spacing_mm
    last_step_in_squares = np.maximum(2 * to_last - 1, 0)
    steps_to_zero = area_mm2(last) / np.maximum(area_mm2(last - 1) - area_mm2(last), 1)
    to_tip = np.sqrt(to_last**2 + steps_to_zero * last_step_in_squares)
    farthest = np.where(last == last_slice, FARTHEST_UNSEEN_TIP, FARTHEST_TIP)
    tip_mm = depth_mm[last] + spacing_mm * np.clip(to_tip - to_last, NEAREST_TIP, farthest)

    base_mm[:, EPI] = base_mm[:, ENDO]
    tip_mm[:, EPI] = np.maximum(tip_mm[:, EPI], tip_mm[:, ENDO] + LEAST_CAP_MM)
    return np.stack([base_mm, np.maximum(tip_mm, base_mm + spacing_mm)], -1)
