"""How each slice departs from those beside it, in ways that anatomy doesn't.

A network takes a spoilt basal slice for an atrial one, and leaves it out. So these measures ask nothing of a
slice's own masks, and reach the one above the base.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cohort.kernels.quality.close_up import PIXEL_MM, PLANE, TINY, CloseUp
from cohort.kernels.quality.image_faults import DARKNESS, SIGNAL_LOST
from cohort.kernels.quality.slice_order import Likeness
from cohort.kernels.values import Array, Finding

DIM_RATIO = 0.6  # Of the darkest that the neighbours show, within a pixel of the same place.
MOST_DIM_CM2 = 5.0  # Nineteen in twenty sound basal slices have under 0.6.
GAIN_QUANTILE = 0.75
FAINT_WAVE_SHARE = 0.001  # Of an image's detail.
MOST_WAVE_RATIO = 20.0  # Sound slices have 5 or less.
DARK_AND_USUAL = (0.1, 0.5)  # Quantiles of brightness.


def dim_areas_cm2(view: CloseUp, likeness: Likeness) -> Array:
    """(slice,) over the next slice's ventricles, the area that is darker than either neighbour at ED and ES."""
    areas_cm2, images = np.zeros(len(view.images)), view.images[:, view.heart.phases]
    if not view.is_embedded:
        return areas_cm2
    brightest, darkest = images.max(1), images.min(1)
    darkest_near = ndimage.minimum_filter(darkest, 3, axes=PLANE)
    for index in range(view.judged[0], view.in_heart[-1]):
        shifts = {other: likeness.shifts[index, other] for other in (index - 1, index + 1) if other >= 0}
        expected = np.min([np.roll(darkest_near[other], by, PLANE) for other, by in shifts.items()], 0)
        below, hearts = (
            np.roll(each, shifts[index + 1], PLANE) for each in (darkest[index + 1], view.masks[index + 1, 0])
        )
        # A slice that is only darker as a whole shows the heart as well as any.
        ratios = (brightest[index] / (below + TINY))[view.is_imaged]
        gain = min(1, np.quantile(ratios, GAIN_QUANTILE))
        is_dim = (brightest[index] < DIM_RATIO * gain * expected) & (hearts > 0) & view.is_imaged
        areas_cm2[index] = np.count_nonzero(is_dim) * PIXEL_MM**2 / 100
    return areas_cm2


def wave_ratios(view: CloseUp, likeness: Likeness) -> Array:
    """(slice,) the most by which any one wave is stronger than the neighbours' waves of about that length."""
    nearby = ndimage.maximum_filter(likeness.waves, 3, mode="wrap", axes=PLANE)
    return np.asarray((likeness.waves / (view.beside(nearby).max(0) + FAINT_WAVE_SHARE)).max(PLANE))


def brightening(view: CloseUp) -> Array:
    """(slice, dark and usual) brightness over the brighter neighbour's. Ghosts fill the lungs with signal."""
    pixels = np.sort(view.images[:, view.heart.phases[0]][:, view.is_imaged])
    levels = pixels[:, (np.array(DARK_AND_USUAL) * pixels.shape[1]).astype(int)] + DARKNESS
    return np.asarray(levels / view.beside(levels).max(0))


@dataclass(frozen=True)
class Departures:
    """By slice, as the functions above give them."""

    dim_cm2: Array
    waves: Array
    brightening: Array

    @classmethod
    def of(cls, view: CloseUp, likeness: Likeness) -> Departures:
        return cls(dim_areas_cm2(view, likeness), wave_ratios(view, likeness), brightening(view))


def striped_slices(view: CloseUp, departures: Departures) -> Iterator[Finding]:
    for index in view.judged:
        if departures.waves[index] > MOST_WAVE_RATIO:
            number = view.numbers[index]
            yield Finding("striped image", f"stripes run across slice {number}", slice=number)


def dim_slices(view: CloseUp, departures: Departures) -> Iterator[Finding]:
    for index in np.flatnonzero(departures.dim_cm2 > MOST_DIM_CM2):
        number, dim_cm2 = view.numbers[index], departures.dim_cm2[index]
        yield Finding(
            SIGNAL_LOST, f"slice {number} is dark over {dim_cm2:.0f} cm² of the heart", slice=number
        )
