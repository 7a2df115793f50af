"""Ghosts: fainter copies of the anatomy, which motion and folding displace along the phase-encoding axis."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from cohort.kernels.geometry.window import Window
from cohort.kernels.quality.close_up import PIXEL_MM, PLANE, SIDE, TINY, CloseUp
from cohort.kernels.values import Array, Finding

GHOSTED = "ghosted image"
NEAREST_MM, FURTHEST_MM = 12.0, 70.0
MOST_ECHO = 0.16  # Sound slices have 0.1 or less. A copy a third as bright gives 0.2 or more.


def echoes(view: CloseUp) -> Array:
    """(slice,) the best correlation of the fine detail at ED with itself, moved along the rows or the columns."""
    heart = view.heart
    spans = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM).covered(heart.pixels.shape[2:], heart.pixel_mm)
    images = heart.pixels[:, heart.phases[0], *spans].astype(np.float32)
    # The mixed difference leaves nothing of a straight edge along either axis, which would match itself.
    detail = np.diff(np.diff(images, axis=PLANE[0]), axis=PLANE[1])
    best = np.zeros(len(detail))
    for axis, other, pixel_mm in zip(PLANE, PLANE[::-1], heart.pixel_mm, strict=True):
        length = fft.next_fast_len(2 * detail.shape[axis], real=True)
        by_shift = fft.irfft(np.square(np.abs(fft.rfft(detail, length, axis))).sum(other), length)
        shifts = slice(round(NEAREST_MM / pixel_mm), min(round(FURTHEST_MM / pixel_mm), length // 2))
        best = np.maximum(best, by_shift[:, shifts].max(1, initial=0) / (by_shift[:, 0] + TINY))
    return best


def ghosted_slices(view: CloseUp) -> Iterator[Finding]:
    for index in np.intersect1d(view.judged, np.flatnonzero(echoes(view) > MOST_ECHO)):
        number = view.numbers[index]
        yield Finding(GHOSTED, f"a displaced copy of the anatomy lies over slice {number}", slice=number)
