"""Drawing outlines into masks."""

import cv2
import numpy as np

from cohort.kernels.values import Array

FINER = 5  # Odd, so that a fine pixel lies at each pixel's centre.
FRACTION_BITS = 4


def fill_polygon(mask: Array, polygon: Array, label: int) -> None:
    """Label the pixels whose centres lie in a polygon of (row, column) places.

    OpenCV also fills every pixel that an edge touches, which would add half a pixel all round. So the polygon
    is drawn on a finer grid, where that rim is too thin to matter.
    """
    first = np.clip(np.floor(polygon.min(0)), 0, mask.shape).astype(int)
    stop = np.clip(np.ceil(polygon.max(0)) + 1, 0, mask.shape).astype(int)
    if (stop <= first).any():
        return
    fine = np.zeros((stop - first) * FINER, np.uint8)
    corners = np.rint((polygon - first)[:, ::-1] * FINER * 2**FRACTION_BITS).astype(np.int32)
    cv2.fillPoly(fine, [corners], 1, shift=FRACTION_BITS)
    np.copyto(mask[first[0] : stop[0], first[1] : stop[1]], int(label), where=fine[::FINER, ::FINER] > 0)
