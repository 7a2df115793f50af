"""One way up for every scan, so that how a file was saved can't change a result."""

from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.values import Array, Cine

SLICE, ROW, COLUMN = 0, 2, 3


@dataclass(frozen=True)
class Orientation:
    """Flips, then a swap of rows and columns, for (slice, frame, row, column) arrays."""

    flipped: tuple[int, ...]
    transposed: bool

    @classmethod
    def from_brightness(cls, pixels: Array) -> Orientation:
        """Turn the centre of brightness into one octant. That follows the picture, not its layout."""
        brightest = pixels.max(1, keepdims=True).astype(np.float64)
        brightest -= brightest.min()
        moments = {}
        for axis in (SLICE, ROW, COLUMN):
            profile = brightest.sum(tuple(other for other in range(4) if other != axis))
            moments[axis] = profile @ (np.arange(len(profile)) - (len(profile) - 1) / 2)
        flipped = tuple(axis for axis, moment in moments.items() if moment < 0)
        return cls(flipped, transposed=bool(abs(moments[ROW]) > abs(moments[COLUMN])))

    @property
    def reverses_slices(self) -> bool:
        return SLICE in self.flipped

    def with_slices_reversed(self) -> Orientation:
        return replace(self, flipped=tuple(sorted(set(self.flipped) ^ {SLICE})))

    def view(self, array: Array) -> Array:
        """The same memory, turned: writing to the view writes to the array."""
        array = np.flip(array, self.flipped)
        return array.swapaxes(ROW, COLUMN) if self.transposed else array

    def undo(self, array: Array) -> Array:
        return np.flip(array.swapaxes(ROW, COLUMN) if self.transposed else array, self.flipped)

    def pixel_mm(self, pixel_mm: tuple[float, float]) -> tuple[float, float]:
        return (pixel_mm[1], pixel_mm[0]) if self.transposed else pixel_mm

    def depth_mm(self, cine: Cine) -> Array:
        """(slice,) rising positions of the turned stack's slices, from its first."""
        return np.asarray(cine.slice_mm[-1] - cine.slice_mm[::-1] if self.reverses_slices else cine.slice_mm)

    def to_patient(self, cine: Cine) -> Array:
        """(4, 4) from millimetres along the turned (column, row, slice) axes to the cine's RAS+ ones."""
        steps_mm = (cine.pixel_mm[1], cine.pixel_mm[0], cine.slice_spacing_mm)
        lasts = (cine.pixels.shape[COLUMN] - 1, cine.pixels.shape[ROW] - 1, cine.slice_mm[-1] / steps_mm[2])
        to_index = np.diag([*(1 / np.array(steps_mm)), 1])
        for place, axis in enumerate((COLUMN, ROW, SLICE)):
            if axis in self.flipped:
                to_index[place, [place, 3]] = -to_index[place, place], lasts[place]
        return np.asarray(cine.affine @ (to_index[:, [1, 0, 2, 3]] if self.transposed else to_index))
