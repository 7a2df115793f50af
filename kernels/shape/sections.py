"""Slicing a mesh back into masks, to compare it with drawn ones."""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.polygons import fill_polygon
from cohort.kernels.shape.contours import Axes
from cohort.kernels.shape.fitter import cross_planes
from cohort.kernels.shape.template import ENDO, EPI, RV, SPOKES, SURFACE_VERTICES
from cohort.kernels.values import Array, Label


def mesh_masks(vertices: Tensor, heart: Heart, axes: Axes) -> Array:
    """Masks like the heart's, for the frames of `vertices`, with each slice's shift put back."""
    masks = np.zeros((len(heart.masks), len(vertices), *heart.masks.shape[2:]), np.uint8)
    found = cross_planes(vertices, torch.tensor([0.0, 0, 1]), torch.tensor(heart.depth_mm.copy()).float())
    xyz, plane, start = found.of(vertices).numpy(), found.plane.numpy(), found.start.numpy()
    points_mm = axes.to_fit(xyz[:, 0] + 1j * xyz[:, 1]) + axes.shifts_mm[plane]
    places = np.column_stack([points_mm.imag, points_mm.real]) / heart.pixel_mm
    for index, frame in np.ndindex(masks.shape[:2]):
        for surface, label in ((RV, Label.RV), (EPI, Label.MYOCARDIUM), (ENDO, Label.LV)):
            ring = (plane == index) & (start // SURFACE_VERTICES == 3 * frame + surface)
            if ring.sum() >= 3:
                fill_polygon(masks[index, frame], places[ring][(start[ring] % SPOKES).argsort()], label)
    return masks
