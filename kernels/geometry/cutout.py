"""The part of a scan that is analysed, and putting results back in the whole."""

from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.values import Array, Cine, Imputed, VisitError

LEAST_SLICES_LEFT = 3


@dataclass(frozen=True)
class Cutout:
    """Some slices of `whole`, without the blank margins that scanners and converters pad images with."""

    whole: Cine
    slices: tuple[int, ...]
    rows: slice
    columns: slice

    @classmethod
    def of(cls, whole: Cine) -> Cutout:
        brightest, darkest = whole.pixels.max((0, 1)), whole.pixels.min((0, 1))
        spans = []
        for along in (1, 0):
            shown = np.flatnonzero(brightest.max(along) > darkest.min(along))
            if len(shown) < 2:
                raise VisitError("no heart in view", "the images are blank")
            spans.append(slice(int(shown[0]), int(shown[-1]) + 1))
        return cls(whole, tuple(range(len(whole.pixels))), *spans)

    def without(self, dropped: tuple[int, ...]) -> Cutout:
        """`dropped` counts slices of the whole scan."""
        slices = tuple(index for index in self.slices if index not in dropped)
        if dropped and len(slices) < LEAST_SLICES_LEFT:
            raise VisitError("too few slices", f"{len(slices)} are left without slices {sorted(dropped)}")
        return replace(self, slices=slices)

    def taken_from(self, stack: Array) -> Array:
        """Of a (slice, frame, row, column) array shaped like the whole scan."""
        inside = stack[:, :, self.rows, self.columns]
        return inside if len(self.slices) == len(stack) else inside[list(self.slices)]

    def cine(self) -> Cine:
        slice_mm = self.whole.slice_mm[list(self.slices)]
        affine = self.whole.affine.copy()
        affine[:, 3] = affine @ [
            self.columns.start,
            self.rows.start,
            slice_mm[0] / self.whole.slice_spacing_mm,
            1,
        ]
        part = replace(self.whole, pixels=self.taken_from(self.whole.pixels), slice_mm=slice_mm - slice_mm[0])
        affine[:, 2] *= part.slice_spacing_mm / self.whole.slice_spacing_mm
        return replace(part, affine=affine)

    def padded(self, stack: Array) -> Array:
        """A (slice, frame, row, column) array, with the margins back."""
        rows, columns = self.whole.pixels.shape[2:]
        margins = (self.rows.start, rows - self.rows.stop), (self.columns.start, columns - self.columns.stop)
        return np.pad(stack, [(0, 0), (0, 0), *margins]) if np.any(margins) else np.ascontiguousarray(stack)

    def in_all_slices(self, by_slice: Array) -> Array:
        """With zeros for the slices that were left out."""
        if len(self.slices) == len(self.whole.pixels):
            return by_slice
        everywhere = np.zeros((len(self.whole.pixels), *by_slice.shape[1:]), by_slice.dtype)
        everywhere[list(self.slices)] = by_slice
        return everywhere

    def placed(self, imputed: Imputed) -> Imputed:
        slice_mm = imputed.slice_mm + self.whole.slice_mm[self.slices[0]]
        return Imputed(self.padded(imputed.pixels), self.padded(imputed.masks), slice_mm)
