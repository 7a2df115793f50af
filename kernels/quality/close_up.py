"""The images around the heart, in the form that the checks of images share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.window import Window, interpolation_matrix
from cohort.kernels.segmentation.outputs import MITRAL, TRICUSPID
from cohort.kernels.values import Array, Label

SIDE, PIXEL_MM = 40, 3.6
GRAIN_SIDE_MM = 72.0
VALVE_MARGIN_MM = 1.0
LEAST_SHARE = 0.1  # Of the heart's widest section. A slice with less can't move an index.
FULL_SHARE = 0.25  # A heart that ends on a section as wide as this may go on in the next slice.
SURROUND_PIXELS, SURROUND_QUANTILE = 2, 0.9
LEAST_SURROUND = 0.38  # Of the blood's brightness. Fat usually gives 0.7.
PLANE = (-2, -1)
TINY = 1e-9


@dataclass(frozen=True)
class CloseUp:
    """A square around the heart, on pixels coarse enough to average noise away. Slices are base first.

    The masks only say where to look, so a spoilt image can't hide behind a tidy contour.

    numbers: (slice,) each slice's place in the stored scan, by which findings name it.
    images: (slice, frame, row, column), from 0 for the darkest pixel to about 1 for the LV's blood.
    masks: (slice, ED and ES, row, column) labels on that grid.
    is_imaged: (row, column), false beyond the image's edge and in any padding around it.
    grain: (slice, frame) how much neighbouring pixels of the original image differ, in the units of `images`.
    """

    heart: Heart
    numbers: tuple[int, ...]
    images: Array
    masks: Array
    is_imaged: Array
    grain: Array

    @classmethod
    def of(cls, heart: Heart, numbers: tuple[int, ...], imaged: Array) -> CloseUp:
        """`imaged` is what `imaged_area` gives."""
        window = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
        spans = without_padding(window.covered(imaged.shape, heart.pixel_mm), imaged)
        resampling, middle = [], []
        for axis, span in enumerate(spans):
            places_mm = torch.arange(span.start, span.stop) * heart.pixel_mm[axis]
            resampling.append(interpolation_matrix(window.axis_mm(axis), places_mm).numpy())
            near = np.flatnonzero((places_mm - heart.centre_mm[axis]).abs() < GRAIN_SIDE_MM / 2)
            middle.append(slice(near[0], near[-1] + 1))
        to_rows, to_columns = resampling

        coarse, grain = [], []
        for stored in heart.pixels[:, :, *spans]:  # One slice at a time stays in the processor's cache.
            frames = stored.astype(np.float32, order="C")
            coarse.append(to_rows @ (frames @ to_columns.T))
            grain.append(grain_of(frames[:, *middle]))
        is_imaged = to_rows @ imaged[spans] @ to_columns.T > 0.99
        images = np.stack(coarse)
        images -= images.min((0, 1))[is_imaged].min()
        images *= is_imaged

        labels = heart.masks[:, :, *spans][:, heart.phases]
        masks = labels.take(to_rows.argmax(1), -2).take(to_columns.argmax(1), -1) * is_imaged
        blood = images[:, heart.phases][masks == Label.LV.value]
        unit = np.float32(np.median(blood if len(blood) else images) + TINY)
        return cls(heart, numbers, images / unit, masks, is_imaged, np.stack(grain) / unit)

    @cached_property
    def sections(self) -> Array:
        """(slice,) the area of both ventricles, as a share of that in the widest slice."""
        areas_mm2 = self.heart.areas_mm2.sum(2).max(1)
        return np.asarray(areas_mm2 / (areas_mm2.max() + TINY))

    @cached_property
    def in_heart(self) -> range:
        """The slices from the base to the last that holds a part of the ventricles worth counting."""
        held = np.flatnonzero(self.sections >= LEAST_SHARE)
        return range(min([held[0], *below_mitral_valve(self.heart)[:1]]), held[-1] + 1)

    @cached_property
    def judged(self) -> range:
        """Those, and any next slice in which the ventricles may have been missed because it is spoilt."""
        base, apex = self.in_heart[0], self.in_heart[-1]
        ends_abruptly = int(self.sections[apex] > FULL_SHARE)
        return range(max(base - 1, 0), min(apex + 1 + ends_abruptly, len(self.images)))

    @cached_property
    def is_embedded(self) -> bool:
        """Whether bright tissue lies around the heart. If none does, as in a phantom, none need lie above it."""
        hearts = self.masks[self.in_heart, 0] > 0
        near = ndimage.maximum_filter(hearts, 2 * SURROUND_PIXELS + 1, axes=PLANE)
        around = self.images[self.in_heart, self.heart.phases[0]][near & ~hearts & self.is_imaged]
        return bool(around.size and np.quantile(around, SURROUND_QUANTILE) > LEAST_SURROUND)

    @cached_property
    def over_heart(self) -> Array:
        """(slice, frame, pixel) the pixels where any slice has a ventricle."""
        places = np.flatnonzero(self.masks.any((0, 1)))
        return self.images.reshape(*self.images.shape[:2], -1).take(places, -1)

    @cached_property
    def is_blood(self) -> Array:
        """(slice, ED and ES, row, column) in either ventricle's cavity."""
        return np.asarray((self.masks == Label.LV.value) | (self.masks == Label.RV.value))

    @cached_property
    def is_below_tricuspid(self) -> Array:
        """(slice, frame). Above that valve, a slice need not show blood where the next one has the RV."""
        if self.heart.valve_depths_mm is None:
            return np.ones(self.images.shape[:2], bool)
        return np.asarray(self.heart.depth_mm[:, None] > self.heart.valve_depths_mm[:, TRICUSPID])

    @cached_property
    def contrast(self) -> Array:
        """(slice, frame) the spread of brightness over the heart."""
        return np.asarray(self.over_heart.std(-1) + TINY)

    @staticmethod
    def beside(by_slice: Array) -> Array:
        """(before and after, slice, ...) the neighbours' values. An outermost slice's one neighbour is both."""
        before, after = by_slice[:-1], by_slice[1:]
        return np.stack([np.concatenate([after[:1], before]), np.concatenate([after, before[-1:]])])


def below_mitral_valve(heart: Heart) -> Array:
    """The slices that lie wholly below it at ED, whatever their own masks hold."""
    if heart.valve_depths_mm is None:
        return np.zeros(0, int)
    tops_mm = heart.depth_mm - heart.spacing_mm / 2
    return np.flatnonzero(tops_mm > heart.valve_depths_mm[heart.phases[0], MITRAL] + VALVE_MARGIN_MM)


def imaged_area(heart: Heart) -> Array:
    """(row, column) where the images hold anything. Padding has the darkest value, and reaches the edge."""
    images = heart.pixels[:, heart.phases]
    is_shown = images.max((0, 1)) > images.min()
    return np.asarray(is_shown if is_shown.all() else ndimage.binary_fill_holes(is_shown))


def without_padding(spans: tuple[slice, slice], imaged: Array) -> tuple[slice, slice]:
    """Those rows and columns, less the ones that are all padding."""
    rows = spans[0].start + np.flatnonzero(imaged[spans].any(1))
    columns = spans[1].start + np.flatnonzero(imaged[spans].any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def grain_of(frames: Array) -> Array:
    """(frame,) the mean difference between the diagonals of each 2 × 2 pixels, which smooth anatomy hardly has."""
    steps = frames[:, 1:] - frames[:, :-1]
    return np.asarray(np.abs(steps[:, :, 1:] - steps[:, :, :-1]).mean(PLANE))
