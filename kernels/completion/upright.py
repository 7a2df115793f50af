"""Turning every heart the same way for the generator: the septum to the left, and the anterior wall on top.

The outflow tracts, the valves and the atria then lie in the same part of every picture, so that a small network
can learn where to draw them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.window import Window
from cohort.kernels.shape.contours import find_axes
from cohort.kernels.shape.handedness import with_handedness
from cohort.kernels.values import Array, VisitError

INFERIOR_DEG, LATERAL_DEG = -90, 180  # From mid-septum towards anterior.
CAVITY_TO_CENTRE_MM = np.array([0.0, -18.0])  # Towards the septum, which leaves room for the RV.


def upright_axes(heart: Heart, handedness: Array) -> Array:
    """(2, 2): the upright picture's down and across, as (row, column) directions in a base-first heart's slices."""
    try:
        axes = with_handedness(heart, find_axes(heart), handedness, heart.to_patient)
    except VisitError:  # Too little is segmented to tell, and the checks will say so.
        return np.eye(2)
    directions = axes.directions(np.array([INFERIOR_DEG, LATERAL_DEG]))
    return np.column_stack([directions.imag, directions.real])


def points_mm(window: Window) -> Tensor:
    """(row, column, 2)."""
    return torch.stack(torch.meshgrid(window.axis_mm(0), window.axis_mm(1), indexing="ij"), -1)


def read_at(planes: Tensor, window: Window, wanted_mm: Tensor) -> Tensor:
    """Of (n, plane, row, column) on the window, at (row, column, 2) points. Beyond the window all is 0."""
    half_sides_mm = wanted_mm.new_tensor(window.shape) * window.pixel_mm / 2
    grid = ((wanted_mm - wanted_mm.new_tensor(window.centre_mm)) / half_sides_mm).flip(-1)
    return functional.grid_sample(planes, grid.expand(len(planes), -1, -1, -1), align_corners=False)


@dataclass(frozen=True)
class Turn:
    """Between the slices and a square picture whose `axes` and `centre_mm` lie so in them."""

    picture: Window
    axes: Tensor
    centre_mm: Tensor

    @classmethod
    def of(cls, side: int, pixel_mm: float, axes: Array, centre_mm: Array) -> Turn:
        picture = Window((0.0, 0.0), (side, side), pixel_mm)
        return cls(picture, *(torch.tensor(each, dtype=torch.float32) for each in (axes, centre_mm)))

    def forth(self, planes: Tensor, window: Window) -> Tensor:
        """The picture, from planes on a window over the slices."""
        return read_at(planes, window, self.centre_mm + points_mm(self.picture) @ self.axes)

    def back(self, planes: Tensor, window: Window) -> Tensor:
        return read_at(planes, self.picture, (points_mm(window) - self.centre_mm) @ self.axes.T)
