"""The sound scan that a spoiler starts from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from cohort.kernels.values import Array, Cine, Label
from cohort.synthetic.rescans import with_noise

PLANE = (-2, -1)


@dataclass(frozen=True)
class Original:
    """A sound scan in either slice order, with masks that say where its heart is, and the chance that spoils it.

    level: the slice that a fault of one slice falls on, if that isn't left to chance.
    """

    cine: Cine
    masks: Array
    rng: Generator
    level: int | None = None

    @cached_property
    def pixels(self) -> Array:
        return self.cine.pixels.astype(np.float32)

    @cached_property
    def blood(self) -> float:
        """The brightness of the LV's blood."""
        return float(np.median(self.pixels[self.masks == Label.LV.value]))

    @cached_property
    def levels(self) -> Array:
        """The slices that hold the LV's cavity."""
        return np.flatnonzero((self.masks == Label.LV.value).any((1, 2, 3)))

    @cached_property
    def offsets_mm(self) -> Array:
        """(row and column, row, column) how far each pixel lies from the middle of the LV."""
        middle = np.argwhere((self.masks == Label.LV.value).any((0, 1))).mean(0)
        offsets = np.indices(self.masks.shape[2:]) - middle[:, None, None]
        return np.asarray(offsets * np.reshape(self.cine.pixel_mm, (2, 1, 1)))

    def at_base(self, is_base_first: bool) -> Original:
        """So that a fault of one slice falls on the LV's first, where it is hardest to tell from anatomy."""
        return replace(self, level=int(self.levels[0 if is_base_first else -1]))

    def any_level(self) -> int:
        return int(self.rng.choice(self.levels)) if self.level is None else self.level

    def across_mm(self) -> Array:
        """(row, column) distance from the middle of the LV, along a random direction."""
        angle = self.rng.uniform(0, 2 * np.pi)
        return np.asarray(np.tensordot([np.cos(angle), np.sin(angle)], self.offsets_mm, 1))

    def noisy(self, pixels: Array, share: float) -> Array:
        """With noise whose spread is that share of the blood's brightness."""
        return with_noise(pixels, share * self.blood, self.rng)

    def with_slice(self, change: Callable[[Array], Array], index: int | None = None) -> Array:
        """The pixels, with that change to the (frame, row, column) images of one slice, by default any."""
        pixels, index = self.pixels.copy(), self.any_level() if index is None else index
        pixels[index] = change(pixels[index])
        return pixels


Spoiler = Callable[[Original], Array]
