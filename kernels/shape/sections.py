"""Slicing a mesh back into masks, to compare it with drawn ones."""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.shape.contours import Axes
from cohort.kernels.shape.fitter import cross_planes
from cohort.kernels.shape.template import ENDO, EPI, RINGS, RV, SPOKES
from cohort.kernels.values import Array, Label


def fill(mask: Array, polygon: Array, label: Label) -> None:
    """Label the pixels whose centres lie in a polygon of complex (column + row j) pixel places."""
    start, stop, rows = polygon, np.roll(polygon, -1), np.arange(len(mask))[:, None]
    row, edge = np.nonzero((start.imag <= rows) != (stop.imag <= rows))
    step = stop[edge] - start[edge]
    column = start[edge].real + (row - start[edge].imag) * step.real / step.imag
    toggles = np.zeros((len(mask), mask.shape[1] + 1), int)
    np.add.at(toggles, (row, np.ceil(column).clip(0, mask.shape[1]).astype(int)), 1)
    mask[toggles.cumsum(1)[:, :-1] % 2 == 1] = label


def mesh_masks(vertices: Tensor, heart: Heart, axes: Axes) -> Array:
    """Masks like the heart's, for the frames of `vertices`, with each slice's shift put back."""
    masks = np.zeros((len(heart.masks), len(vertices), *heart.masks.shape[2:]), np.uint8)
    found = cross_planes(vertices, torch.tensor([0.0, 0, 1]), torch.tensor(heart.depth_mm.copy()).float())
    xyz, plane, start = found.of(vertices).numpy(), found.plane.numpy(), found.start.numpy()
    points_mm = axes.to_fit(xyz[:, 0] + 1j * xyz[:, 1]) + axes.shifts_mm[plane]
    places = points_mm.real / heart.pixel_mm[1] + 1j * points_mm.imag / heart.pixel_mm[0]
    for index, frame in np.ndindex(masks.shape[:2]):
        for surface, label in ((RV, Label.RV), (EPI, Label.MYOCARDIUM), (ENDO, Label.LV)):
            ring = (plane == index) & (start // (RINGS * SPOKES) == 3 * frame + surface)
            if ring.sum() >= 3:
                fill(masks[index, frame], places[ring][(start[ring] % SPOKES).argsort()], label)
    return masks
