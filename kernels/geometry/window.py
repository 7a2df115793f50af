"""Moving images between the scanner's grid and a network's."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.values import Array

CONTEXT_MM = 10.0  # A network sees each slice with its neighbours this far away.


@dataclass(frozen=True)
class Window:
    """A grid of square pixels laid over an image. Millimetres count from the image's first pixel."""

    centre_mm: tuple[float, float]
    shape: tuple[int, int]
    pixel_mm: float

    def axis_mm(self, axis: int) -> Tensor:
        """Positions of the window's rows (axis 0) or columns (axis 1)."""
        size = self.shape[axis]
        return self.centre_mm[axis] + (torch.arange(size) - (size - 1) / 2) * self.pixel_mm

    def regridded(self, pixel_mm: float, stride: int) -> Window:
        """The same view or a little more, on other pixels. Its sides are multiples of `stride`."""
        rows, columns = (math.ceil(side * self.pixel_mm / pixel_mm / stride - 1e-6) for side in self.shape)
        return Window(self.centre_mm, (rows * stride, columns * stride), pixel_mm)

    def covered(self, shape: tuple[int, ...], pixel_mm: tuple[float, float]) -> tuple[slice, slice]:
        """The image's rows and columns that lie inside the window."""
        spans = []
        for axis in (0, 1):
            first, last = (self.axis_mm(axis)[[0, -1]] / pixel_mm[axis]).tolist()
            spans.append(slice(max(0, round(first)), min(shape[axis], round(last) + 1)))
        return spans[0], spans[1]


def interpolation_matrix(to_mm: Tensor, from_mm: Tensor) -> Tensor:
    """(to, from) weights between even grids: linear, widened against aliasing when shrinking.

    Points beyond the source get no weight, so they come out as zero.
    """
    from_step, to_step = from_mm[1] - from_mm[0], to_mm[1] - to_mm[0]
    reach = torch.maximum(from_step, 0.75 * to_step)
    weights = (1 - (to_mm[:, None] - from_mm).abs() / reach).clamp(min=0)
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-6)


class Sampler:
    """Resamples images of one grid on to a window."""

    def __init__(
        self, shape: tuple[int, ...], pixel_mm: tuple[float, float], window: Window, device: torch.device
    ) -> None:
        self.spans, self.matrices = [], []
        for axis in (0, 1):
            matrix = interpolation_matrix(window.axis_mm(axis), torch.arange(shape[axis]) * pixel_mm[axis])
            used = matrix.any(0).nonzero()
            self.spans.append(slice(int(used[0]), int(used[-1]) + 1))
            self.matrices.append(matrix[:, self.spans[-1]].to(device))

    def __call__(self, images: Array) -> Tensor:
        """(..., row, column) in float32, shifted so that the darkest pixel and the space outside are 0."""
        rows, columns = self.matrices
        crop = torch.from_numpy(images[..., self.spans[0], self.spans[1]].astype(np.float32, order="C"))
        crop = crop.to(rows.device)
        return rows @ ((crop - crop.min()) @ columns.T)


def out_of_window(
    scores: Tensor, window: Window, spans: tuple[slice, slice], pixel_mm: tuple[float, float]
) -> Tensor:
    """Resample (..., row, column) scores from the window on to those spans of the image's grid."""
    rows, columns = (
        interpolation_matrix(torch.arange(span.start, span.stop) * step, window.axis_mm(axis)).to(scores)
        for axis, (span, step) in enumerate(zip(spans, pixel_mm, strict=True))
    )
    return rows @ (scores @ columns.T)


def standardise(images: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Give images zero mean and unit spread over `dims`, whatever their scale and offset.

    The square root keeps bright fat near the coil from flattening the heart's contrast.
    """
    roots = (images - images.amin(dims, keepdim=True)).sqrt_()
    roots -= roots.mean(dims, keepdim=True)
    spread = roots.square().mean(dims, keepdim=True).sqrt()
    return roots.div_(spread.clamp(min=1e-12))


def context_step(slice_spacing_mm: float) -> int:
    """How many slices away the neighbours are that a network sees."""
    return max(1, round(CONTEXT_MM / slice_spacing_mm - 0.01))


def with_neighbours(index: int, step: int, count: int) -> list[int]:
    """A slice between its two neighbours; at the stack's ends the outermost slice stands in."""
    return [max(index - step, 0), index, min(index + step, count - 1)]
