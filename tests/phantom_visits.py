"""Phantoms with atria: their stacks, their long-axis views and what should be measured in those."""

from dataclasses import replace
from functools import cache

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.long_axis.views import Stack
from cohort.kernels.values import KINDS, LongAxisMask
from cohort.synthetic.phantom import Phantom, contraction_curve
from cohort.synthetic.phantom_views import NO_SHIFT, long_axis_view

FRAMES = 14


@cache
def short_axis(seed=0):
    """The cine and its true masks."""
    return Phantom.whole(seed).image(FRAMES)


def true_stack(seed=0, first_slice=0):
    cine, masks = short_axis(seed)
    cine = without_first(cine, first_slice)
    return Stack.of(Heart.of(cine, masks[first_slice:], Orientation((), False)), cine)


def without_first(cine, count):
    affine, slice_mm = cine.affine.copy(), cine.slice_mm[count:]
    affine[:, 3] += count * affine[:, 2]
    return replace(cine, pixels=cine.pixels[count:], slice_mm=slice_mm - slice_mm[0], affine=affine)


@cache
def view(kind, seed=0, shift_mm=NO_SHIFT):
    """The cine and its true masks."""
    return long_axis_view(Phantom.whole(seed), kind, FRAMES, shift_mm)


def views(seed=0, shift_mm=NO_SHIFT):
    return tuple(view(kind, seed, shift_mm)[0] for kind in KINDS)


def true_masks(seed=0, shift_mm=NO_SHIFT):
    """Of `views`. Given these, a test sees the geometry without the network's errors."""
    return [LongAxisMask(index, kind, view(kind, seed, shift_mm)[1]) for index, kind in enumerate(KINDS)]


def saved_otherwise(cine, flips, swaps):
    """The same images at the same places in the patient. `flips` are of rows and of columns."""
    pixels, affine = cine.pixels, cine.affine.copy()
    for is_flipped, axis, column in zip(flips, (2, 3), (1, 0), strict=True):
        if is_flipped:
            affine[:, 3] += (pixels.shape[axis] - 1) * affine[:, column]
            affine[:, column] *= -1
            pixels = np.flip(pixels, axis)
    if swaps:
        pixels, affine = pixels.swapaxes(2, 3), affine[:, [1, 0, 2, 3]]
    return replace(cine, pixels=pixels, affine=affine)


def true_atrial_ml(seed, atrium):
    """(frame,) 8 A² / 3πL, with A counted in the true masks and L known."""
    phantom, (cine, masks) = Phantom.whole(seed), view("4ch", seed)
    areas_mm2 = (masks == atrium).sum((1, 2)) * np.prod(cine.pixel_mm)
    lengths_mm = phantom.atrial_length_mm + np.array(
        [phantom.descent_mm(each) for each in contraction_curve(FRAMES)]
    )
    return 8 * areas_mm2**2 / (3 * np.pi * lengths_mm) / 1000
