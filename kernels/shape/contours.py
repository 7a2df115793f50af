"""From masks to contours that match the template spoke for spoke, with breath-hold shifts removed.

Rays are cast from the LV's centre in each slice. Points in a slice are complex, as in `geometry.rays`.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.axis import LvAxis, find_lv_axis
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.rays import LV_REACH_MM, RV_REACH_MM, STEP_MM, along_rays, ray_points
from cohort.kernels.shape.extents import LEAST_AREA_MM2, extents_mm
from cohort.kernels.shape.template import ENDO, EPI, INSERTION_DEG, RV, RV_SEPTAL_SPOKES, SPOKE_DEG, SPOKES
from cohort.kernels.values import Array, Label

RV_RAYS_DEG = np.linspace(-140, 140, 113)  # From mid-septum.
LEAST_RV_RAYS = 3
LEAST_WALL_MM = 1.5


@dataclass(frozen=True)
class Axes(LvAxis):
    """Where the rays start and point.

    mirrored: whether anterior lies towards falling angles. The fit's coordinates then have y negated.
    """

    mirrored: bool = False

    def directions(self, degrees: Array) -> Array:
        """Complex unit vectors, at angles from mid-septum towards anterior."""
        turn = -1 if self.mirrored else 1
        return np.asarray(np.exp(1j * (self.septum_rad + turn * np.radians(degrees))))

    @property
    def spoke_deg(self) -> Array:
        """The LV spokes' angles, spread so that the template's RV insertions fall on this heart's."""
        in_template = [0, INSERTION_DEG, 360 - INSERTION_DEG, 360]
        in_heart = [0, self.septum_half_deg, 360 - self.septum_half_deg, 360]
        return np.interp(SPOKE_DEG, in_template, in_heart)

    def to_fit(self, points_mm: Array) -> Array:
        """Complex points from the heart's plane to the fit's, and back."""
        return points_mm.conj() if self.mirrored else points_mm


@dataclass(frozen=True)
class Contours:
    """points: (frame, surface, slice, spoke, xy). valid: (frame, surface, slice, spoke).

    extents_mm: (frame, surface, 2), the z of each surface's base and tip.
    """

    axes: Axes
    depth_mm: Tensor
    points: Tensor
    valid: Tensor
    extents_mm: Tensor

    def of_frames(self, frames: list[int]) -> Contours:
        return replace(
            self, points=self.points[frames], valid=self.valid[frames], extents_mm=self.extents_mm[frames]
        )


def find_axes(heart: Heart) -> Axes:
    """Not mirrored: `handedness` decides that."""
    return Axes(**vars(find_lv_axis(heart)))


def labels_on_rays(
    heart: Heart, axes: Axes, frames: list[int] | slice, degrees: Array, reach_mm: float
) -> Array:
    """(step, slice, ray, frame)."""
    directions = axes.directions(degrees)
    by_slice = [
        along_rays(masks[frames], heart.pixel_mm, ray_points(centre_mm, directions, reach_mm))
        for masks, centre_mm in zip(heart.masks, axes.centres_mm, strict=True)
    ]
    return np.stack(by_slice, 1)


def by_frame(values: Array) -> Tensor:
    """(frame, slice, ray) from (slice, ray, frame)."""
    return torch.tensor(np.ascontiguousarray(values.transpose(2, 0, 1)))


def run_mm(is_inside: Array) -> Tensor:
    """(frame, slice, ray) how far each ray runs in a structure. A ray has under 256 steps."""
    return by_frame(is_inside.sum(0, np.uint8)) * STEP_MM


def fit_directions(axes: Axes, degrees: Array) -> Tensor:
    return torch.tensor(axes.to_fit(axes.directions(degrees)), dtype=torch.complex64)


def lv_rings(heart: Heart, axes: Axes, frames: list[int] | slice) -> tuple[list[Tensor], list[Tensor]]:
    """For endocardium and epicardium: (frame, slice, spoke) offsets from the centre, and which are valid."""
    labels = labels_on_rays(heart, axes, frames, axes.spoke_deg, LV_REACH_MM)
    cavity_mm, wall_mm = run_mm(labels == Label.LV.value), run_mm(labels == Label.MYOCARDIUM.value)
    directions, at_centre = fit_directions(axes, axes.spoke_deg), by_frame(labels[0])
    has_cavity = at_centre == Label.LV.value
    has_wall = (at_centre != Label.BACKGROUND.value) & (wall_mm >= LEAST_WALL_MM)
    return [cavity_mm * directions, (cavity_mm + wall_mm) * directions], [has_cavity, has_wall]


def by_arc_length(lines: Tensor, shares: Tensor) -> Tensor:
    """Points at those shares of the way along (..., point) complex polylines."""
    lengths = torch.nn.functional.pad(lines.diff().abs().add(1e-5).cumsum(-1), (1, 0))
    wanted = shares * lengths[..., -1:]
    after = torch.searchsorted(lengths, wanted).clamp(1, lines.shape[-1] - 1)
    start, stop = lengths.gather(-1, after - 1), lengths.gather(-1, after)
    share = (wanted - start) / (stop - start).clamp(min=1e-6)
    previous, following = lines.gather(-1, after - 1), lines.gather(-1, after)
    return previous + (following - previous) * share


def rv_ring(heart: Heart, axes: Axes, frames: list[int] | slice) -> tuple[Tensor, Tensor]:
    """(frame, slice, spoke) offsets from the LV's centre, and which are valid.

    The septum is where the rays enter the RV, and the free wall is where they leave it.
    """
    is_rv = labels_on_rays(heart, axes, frames, RV_RAYS_DEG, RV_REACH_MM) == Label.RV.value
    # The first step inside the RV. This is several times as fast as argmax along the first axis.
    steps_left = np.arange(len(is_rv), 0, -1, dtype=np.uint8)[:, None, None, None]
    entry_mm = by_frame(len(is_rv) - (is_rv * steps_left).max(0)) * STEP_MM
    inside_mm = run_mm(is_rv)

    # A ray that misses the RV repeats the last one that hit it, or the first, which adds no length to a wall.
    hits = inside_mm > 0
    last_hit = (hits * torch.arange(len(RV_RAYS_DEG))).cummax(-1).values
    stand_in = torch.maximum(last_hit, hits.byte().argmax(-1, keepdim=True))
    directions = fit_directions(axes, RV_RAYS_DEG)
    septum = (entry_mm * directions).gather(-1, stand_in)
    exits = ((entry_mm + inside_mm) * directions).gather(-1, stand_in)
    free_wall = torch.cat([septum[..., -1:], exits.flip(-1), septum[..., :1]], -1)

    septal_shares = torch.linspace(0, 1, RV_SEPTAL_SPOKES)
    free_shares = torch.linspace(0, 1, SPOKES - RV_SEPTAL_SPOKES + 2)[1:-1]  # Its ends are the septum's.
    ring = torch.cat([by_arc_length(septum, septal_shares), by_arc_length(free_wall, free_shares)], -1)
    return ring, (hits.sum(-1, keepdim=True) >= LEAST_RV_RAYS).expand(ring.shape)


def find_contours(heart: Heart, axes: Axes, frames: list[int] | slice) -> Contours:
    lv_offsets, lv_valid = lv_rings(heart, axes, frames)
    rv_offsets, rv_valid = rv_ring(heart, axes, frames)
    centres = torch.tensor(axes.to_fit(axes.centres_mm - axes.shifts_mm), dtype=torch.complex64)
    points = torch.stack([*lv_offsets, rv_offsets], 1) + centres[:, None]

    # (frame, surface, slice). The labels after the background are in the surfaces' order.
    areas_mm2 = heart.areas_mm2[:, frames, Label.LV :].transpose(1, 2, 0).copy()
    areas_mm2[:, EPI] += areas_mm2[:, ENDO]
    valid = torch.stack([*lv_valid, rv_valid], 1) & torch.tensor(areas_mm2 > LEAST_AREA_MM2)[..., None]
    extents = torch.tensor(extents_mm(areas_mm2, heart.depth_mm, heart.spacing_mm), dtype=torch.float32)
    lacks_rv = ~valid[:, RV].flatten(1).any(1)
    extents[lacks_rv, RV] = extents[lacks_rv, ENDO]
    depth_mm = torch.tensor(heart.depth_mm.copy(), dtype=torch.float32)
    return Contours(axes, depth_mm, torch.view_as_real(points), valid, extents)
