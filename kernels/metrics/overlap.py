"""How closely two masks agree."""

import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array, Label

SURFACES = {"lv_endo": [Label.LV], "lv_epi": [Label.LV, Label.MYOCARDIUM], "rv_endo": [Label.RV]}


def dice(first: Array, second: Array) -> float:
    """Overlap of two boolean arrays; NaN where both are empty."""
    total = int(first.sum() + second.sum())
    return 2 * int((first & second).sum()) / total if total else np.nan


def contour_distances_mm(first: Array, second: Array, pixel_mm: tuple[float, float]) -> tuple[float, float]:
    """Mean contour distance and Hausdorff distance of boolean (slice, row, column) masks.

    Both are found in plane and averaged over the slices that both masks reach, as in
    Bai et al. 2018. A slice that only one mask reaches shows in Dice, not here.
    """
    distances = []
    for pair in zip(first, second, strict=True):
        if pair[0].any() and pair[1].any():
            box = ndimage.find_objects((pair[0] | pair[1]).astype(np.uint8))[0]
            one, other = (mask[box] & ~ndimage.binary_erosion(mask[box]) for mask in pair)
            there = ndimage.distance_transform_edt(~other, pixel_mm)[one]
            back = ndimage.distance_transform_edt(~one, pixel_mm)[other]
            distances.append(((there.mean() + back.mean()) / 2, max(there.max(), back.max())))
    mean, hausdorff = np.mean(distances, 0) if distances else (np.nan, np.nan)
    return float(mean), float(hausdorff)


def surface_distances_mm(masks: Array, labels: Array, pixel_mm: tuple[float, float]) -> dict[str, float]:
    """Mean contour distance of each surface, over the frames of (slice, frame, row, column) masks."""
    distances = {}
    for surface, inside in SURFACES.items():
        pairs = zip(*(np.isin(stack, inside).swapaxes(0, 1) for stack in (masks, labels)), strict=True)
        distances[surface] = float(np.nanmean([contour_distances_mm(a, b, pixel_mm)[0] for a, b in pairs]))
    return distances
