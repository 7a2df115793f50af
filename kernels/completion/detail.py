"""Giving a drawn slice the fine detail of the acquired slice beside it.

A generator works on coarse pixels and averages over what it can't know, so its slices are blurred. Most edges
only move a little from one slice to the next. Their detail is moved with them, and left out where the drawn
slice shows something else, such as a cavity without its papillary muscles.
"""

import cv2
import numpy as np

from cohort.kernels.values import Array

DETAIL_MM = 2.5  # The Gaussian width below which a generator draws little.
FLOW_WINDOW_MM = 14.0
GREY_LEVELS = 60  # To a standard deviation: OpenCV's flow is tuned for images of 8 bits.
LIKENESS_MM = 3.0
UNLIKE = 0.5  # A local difference, in units of the image's spread, at which most detail is left out.


def blurred(image: Array, width_mm: float, pixel_mm: tuple[float, float]) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigmaX=width_mm / pixel_mm[1], sigmaY=width_mm / pixel_mm[0])


def flow_pixels(image: Array, other: Array, pixel_mm: tuple[float, float]) -> Array:
    """(row, column, 2) how far across and down each pixel of `image` lies in `other`."""
    return cv2.calcOpticalFlowFarneback(
        GREY_LEVELS * image,
        GREY_LEVELS * other,
        np.zeros((*image.shape, 2), np.float32),
        pyr_scale=0.5,
        levels=2,
        winsize=round(FLOW_WINDOW_MM / np.mean(pixel_mm)) | 1,
        iterations=3,
        poly_n=5,
        poly_sigma=1.1,
        flags=0,
    )


def with_detail(drawn: Array, acquired: Array, pixel_mm: tuple[float, float]) -> Array:
    """Of two (row, column) float32 images whose darkest value is 0. It works on square roots, as the networks do."""
    spread = np.sqrt(acquired).std() + 1e-9
    drawn, acquired = np.sqrt(drawn) / spread, np.sqrt(acquired) / spread
    coarse_drawn, coarse = (blurred(image, DETAIL_MM, pixel_mm) for image in (drawn, acquired))
    rows, columns = np.indices(drawn.shape, np.float32)
    across, down = np.moveaxis(flow_pixels(coarse_drawn, coarse, pixel_mm), -1, 0)
    moved, moved_coarse = (
        cv2.remap(image, columns + across, rows + down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        for image in (acquired, coarse)
    )
    likeness = np.exp(-blurred((moved_coarse - coarse_drawn) ** 2, LIKENESS_MM, pixel_mm) / UNLIKE**2)
    detail, drawn_detail = moved - moved_coarse, drawn - coarse_drawn
    return np.asarray(np.square(spread * (drawn + likeness * (detail - drawn_detail)).clip(0)))
