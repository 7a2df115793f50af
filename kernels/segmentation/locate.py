"""Finding the heart, and which end of the stack is its base."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from cohort.kernels.geometry.beat import extreme_frames
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Sampler, Window, context_step, standardise, with_neighbours
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.unet import Design
from cohort.kernels.values import Array, Cine, Label, VisitError

LEAST_HEART_ML = 30.0
MARGIN_MM = 12.0
LEAST_SIDE_MM = 144.0


@dataclass(frozen=True)
class Location:
    """`orientation` puts the base first; the box, (row, column) in mm, is on that turned grid."""

    orientation: Orientation
    low_mm: Array
    high_mm: Array

    @property
    def base_first(self) -> bool:
        """Whether the source's own first slice is at the basal end."""
        return not self.orientation.reverses_slices

    def window(self, design: Design, wide: bool = False) -> Window:
        margin_mm = MARGIN_MM * (2 if wide else 1)
        return window_over(self.low_mm - margin_mm, self.high_mm + margin_mm, design, LEAST_SIDE_MM)


def window_over(low_mm: Array, high_mm: Array, design: Design, least_side_mm: float = 0) -> Window:
    """The smallest window over that box that the network can take."""
    cell_mm = design.stride * design.pixel_mm
    rows, columns = (
        math.ceil(max(side, least_side_mm) / cell_mm) * design.stride for side in high_mm - low_mm
    )
    row_mm, column_mm = ((low_mm + high_mm) / 2).tolist()
    return Window((row_mm, column_mm), (rows, columns), design.pixel_mm)


def largest_part(mask: Array) -> Array:
    """The largest connected part of a boolean array."""
    parts, count = ndimage.label(mask)
    return mask if count < 2 else np.asarray(parts == np.bincount(parts[mask]).argmax())


@torch.inference_mode()
def locate(cine: Cine, locator: Runner) -> Location:
    """Segment two frames coarsely, over the whole field of view."""
    orientation = Orientation.from_brightness(cine.pixels)
    pixels, pixel_mm = orientation.view(cine.pixels), orientation.pixel_mm(cine.pixel_mm)
    window = window_over(np.zeros(2), (np.array(pixels.shape[2:]) - 1) * pixel_mm, locator.design)
    sample = Sampler(pixels.shape[2:], pixel_mm, window, locator.device)
    probes = pixels[:, list(extreme_frames(pixels))]
    images = standardise(sample(probes), (1, 2, 3))
    step = context_step(cine.slice_spacing_mm)
    trios = images[torch.tensor([with_neighbours(index, step, len(images)) for index in range(len(images))])]
    scores = locator(trios.transpose(1, 2).flatten(0, 1)).unflatten(0, images.shape[:2]).float().cpu()

    in_heart = (scores[:, :, : len(Label)].softmax(2)[:, :, Label.BACKGROUND] < 0.5).numpy()
    heart = largest_part(np.asarray(in_heart.any(1)))
    if heart.sum() * window.pixel_mm**2 * cine.slice_spacing_mm / 1000 < LEAST_HEART_ML:
        raise VisitError("no heart in view")
    in_heart &= heart[:, None]
    slice_indices, depths = in_heart.nonzero()[0], scores[:, :, len(Label)].numpy()[in_heart]
    if (slice_indices - slice_indices.mean()) @ depths < 0:
        orientation = orientation.with_slices_reversed()
    cells = np.argwhere(heart.any(0))
    origin_mm = np.array([float(window.axis_mm(axis)[0]) for axis in (0, 1)])
    low, high = cells.min(0) - 0.5, cells.max(0) + 0.5
    return Location(orientation, origin_mm + low * window.pixel_mm, origin_mm + high * window.pixel_mm)


def locate_masks(cine: Cine, masks: Array) -> Location:
    """From a reviewer's masks, laid out as the cine is. A heart is widest towards its base."""
    orientation = Orientation.from_brightness(cine.pixels)
    heart = orientation.view(masks).any(1)
    areas = heart.sum((1, 2))
    drawn = np.flatnonzero(areas)
    if (drawn - drawn.mean()) @ areas[drawn] > 0:
        orientation = orientation.with_slices_reversed()
    points_mm = np.argwhere(heart.any(0)) * orientation.pixel_mm(cine.pixel_mm)
    return Location(orientation, points_mm.min(0), points_mm.max(0))
