"""Reading images along rays. A point in a slice is a complex number: x (columns) + y (rows) j, in millimetres."""

import numpy as np

from cohort.kernels.values import Array

STEP_MM = 0.5
LV_REACH_MM, RV_REACH_MM = 66.0, 108.0  # From the LV's centre, past the far wall of the largest ventricle.


def ray_points(centre_mm: complex, directions: Array, reach_mm: float) -> Array:
    """(step, ray) points, from complex unit vectors."""
    return np.asarray(centre_mm + np.arange(STEP_MM / 2, reach_mm, STEP_MM)[:, None] * directions)


def along_rays(images: Array, pixel_mm: tuple[float, float], points_mm: Array) -> Array:
    """(*points, frame) nearest values of (frame, row, column) images. All frames share one lookup."""
    rows = np.rint(points_mm.imag / pixel_mm[0]).astype(int).clip(0, images.shape[1] - 1)
    columns = np.rint(points_mm.real / pixel_mm[1]).astype(int).clip(0, images.shape[2] - 1)
    crop = images[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    by_pixel = np.ascontiguousarray(crop.transpose(1, 2, 0)).reshape(-1, len(images))
    pixel_numbers = (rows - rows.min()) * crop.shape[2] + columns - columns.min()
    return np.asarray(by_pixel.take(pixel_numbers, 0))
