"""Whether each slice lies where the stack says: anatomy changes little from one level to the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from cohort.kernels.quality.close_up import PIXEL_MM, PLANE, SIDE, TINY, CloseUp
from cohort.kernels.values import Array, Finding

OUT_OF_PLACE = "slice out of place"

SHADING_SCALE_MM = 14.0
FADE_PIXELS = 8
MOST_SHIFT_MM = 22.0  # Between one breath-hold and the next.
SHIFTS = np.arange(-round(MOST_SHIFT_MM / PIXEL_MM), round(MOST_SHIFT_MM / PIXEL_MM) + 0.25, 0.5)

# Limits on correlations between slices, which are about 0.6 for neighbours 10 mm apart.
MOST_LIKENESS = 0.995
LEAST_CHANGE_SHARE = 0.3  # Of the change from slice to slice nearby. Sound stacks have 0.4 or more.
CHANCE_LIKENESS = 0.3  # Unrelated slices reach this, at their best shift.
MOST_DETOUR = 0.06
MOST_GAIN = 0.13


@dataclass(frozen=True)
class Likeness:
    """correlations: (slice, slice) of the mean images, each pair shifted until it fits best.

    shifts: (slice, slice, row and column) the whole pixels by which the second moves on to the first.
    waves: (slice, row, column) each spatial frequency's share of the mean image's detail.
    """

    correlations: Array
    shifts: Array
    waves: Array

    @classmethod
    def of(cls, view: CloseUp) -> Likeness:
        spectra = np.fft.fft2(anatomy(view))
        count = len(spectra)
        # The inverse transform, at those shifts only.
        inverse = np.exp(2j * np.pi * SHIFTS[:, None] * np.fft.fftfreq(SIDE)).astype(spectra.dtype) / SIDE
        correlations, shifts = np.eye(count), np.zeros((count, count, 2), int)
        for index in range(count - 1):
            later = slice(index + 1, None)
            by_shift = (inverse @ (spectra[index] * spectra[later].conj()) @ inverse.T).real
            by_shift = by_shift.reshape(len(by_shift), -1)
            best = np.transpose(np.divmod(by_shift.argmax(1), len(SHIFTS)))
            correlations[index, later] = correlations[later, index] = by_shift.max(1)
            shifts[index, later] = np.rint(SHIFTS[best])
            shifts[later, index] = -shifts[index, later]
        return cls(correlations, shifts, np.square(np.abs(spectra) / SIDE))

    def along(self, order: list[int]) -> Array:
        """The correlation of each slice with the next, were they in that order."""
        return np.asarray(self.correlations[order[:-1], order[1:]])

    def detour(self, index: int) -> float:
        """How much more a slice's two neighbours resemble each other than they resemble it."""
        before, after = index - 1, index + 1
        return float(self.correlations[before, after] - self.along([before, index, after]).mean())

    def best_reordering(self, slices: range) -> tuple[float, int, int]:
        """The most that exchanging two slices, or reversing a run, adds to the correlations; and those two."""
        order, gains = list(slices), [(-1.0, slices[0], slices[-1])]
        present = self.along(order).clip(CHANCE_LIKENESS).sum()
        for first, last in combinations(range(len(order)), 2):
            head, between, tail = order[:first], order[first + 1 : last], order[last + 1 :]
            for middle in (between, between[::-1]) if head or tail else (between,):
                other = [*head, order[last], *middle, order[first], *tail]
                gain = self.along(other).clip(CHANCE_LIKENESS).sum() - present
                gains.append((float(gain), order[first], order[last]))
        return max(gains)


def anatomy(view: CloseUp) -> Array:
    """(slice, row, column) images of norm 1: the mean over the beat, less its shading, faded towards the rim."""
    images, sigma = np.sqrt(view.images.mean(1)), SHADING_SCALE_MM / PIXEL_MM
    coverage = ndimage.gaussian_filter(view.is_imaged.astype(np.float32), sigma)
    shading = ndimage.gaussian_filter(images, sigma, axes=PLANE) / (coverage + TINY)
    from_rim = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    fade = np.sin(np.pi / 2 * np.minimum(from_rim / FADE_PIXELS, 1)) ** 2
    details = ((images - shading) * view.is_imaged * np.outer(fade, fade)).astype(np.float32)
    return np.asarray(details / (np.linalg.norm(details, axis=PLANE, keepdims=True) + TINY))


def repeated_pairs(likeness: Likeness, slices: range, depth_mm: Array) -> Iterator[tuple[int, int]]:
    """Slices that are the same image, or neighbours that differ far less than the others do."""
    for first, second in combinations(slices, 2):
        if likeness.correlations[first, second] > MOST_LIKENESS:
            yield first, second
    changes = (1 - likeness.along(list(slices))) / np.diff(depth_mm[slices])
    for place, change in enumerate(changes):
        nearby = [*changes[max(place - 1, 0) : place], *changes[place + 1 : place + 2], np.median(changes)]
        if change < LEAST_CHANGE_SHARE * min(nearby):
            yield slices[place], slices[place + 1]


def misplaced_slices(view: CloseUp, likeness: Likeness) -> Iterator[Finding]:
    """The first fault found, as one slice out of place upsets all of these measures."""
    slices, numbers = view.judged, view.numbers
    if len(slices) < 3:
        return
    repeated = next(repeated_pairs(likeness, slices, view.heart.depth_mm), None)
    detour, odd = max((likeness.detour(index), index) for index in slices[1:-1])
    gain, first, last = likeness.best_reordering(slices)
    if detour > MOST_DETOUR:
        message = f"slice {numbers[odd]} doesn't fit between its neighbours"
        yield Finding(OUT_OF_PLACE, message, slice=numbers[odd])
    elif gain > MOST_GAIN:
        message = f"the stack would be smoother with slices {numbers[first]} and {numbers[last]} exchanged"
        yield Finding(OUT_OF_PLACE, message, slice=numbers[first])
    elif repeated:
        original, copy = (numbers[index] for index in repeated)
        yield Finding("slice repeated", f"slices {original} and {copy} show the same level", slice=copy)
