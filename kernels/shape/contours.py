"""From masks to contours that match the template spoke for spoke, with breath-hold shifts removed."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.shape.template import ENDO, EPI, INSERTION_DEG, RV, RV_SEPTAL_SPOKES, SPOKE_DEG, SPOKES
from cohort.kernels.values import Array, Label, VisitError

STEP_MM = 0.5
LV_REACH_MM, RV_REACH_MM = 66.0, 108.0
RV_RAYS_DEG = np.linspace(-140, 140, 113)
CONTACT_MM = 4.0
SEPTUM_HALF_DEG = (45.0, 80.0)
LEAST_AREA_MM2 = 25.0
LEAST_WALL_MM = 1.5
FULL_SLICE_SHARE = (0.65, 0.65, 0.4)  # A basal slice smaller than this share of the next is partly atrium.


@dataclass(frozen=True)
class Axes:
    """Where the rays start and point, on the heart's own (x = column, y = row) plane.

    centres_mm, shifts_mm: (slice,) complex. A shift is how far a slice lies off the LV's straight axis.
    mirrored: whether anterior lies towards falling angles. Contours then have y negated.
    """

    centres_mm: Array
    shifts_mm: Array
    septum_rad: float
    septum_half_deg: float
    mirrored: bool = False

    def directions(self, degrees: Array) -> Array:
        """Complex unit vectors, at angles from mid-septum towards anterior."""
        return np.asarray(np.exp(1j * (self.septum_rad + (-1 if self.mirrored else 1) * np.radians(degrees))))

    @property
    def spoke_deg(self) -> Array:
        half = self.septum_half_deg
        return np.interp(SPOKE_DEG, [0, INSERTION_DEG, 360 - INSERTION_DEG, 360], [0, half, 360 - half, 360])

    def to_fit(self, points_mm: Array) -> Array:
        """Complex points from the heart's plane to the fit's, and back."""
        return points_mm.conj() if self.mirrored else points_mm


@dataclass(frozen=True)
class Contours:
    """points: (frame, surface, slice, spoke, xy); valid: the same less xy.

    extents_mm: (frame, surface, 2), the z of each surface's base and tip.
    """

    axes: Axes
    depth_mm: Tensor
    points: Tensor
    valid: Tensor
    extents_mm: Tensor

    def of_frames(self, frames: list[int]) -> "Contours":
        return replace(
            self, **{name: getattr(self, name)[frames] for name in ("points", "valid", "extents_mm")}
        )


def along_rays(images: Array, pixel_mm: tuple[float, float], points_mm: Array) -> Array:
    """(*points, frame) nearest values of (frame, row, column) images. All frames share one lookup."""
    rows = np.rint(points_mm.imag / pixel_mm[0]).astype(int).clip(0, images.shape[1] - 1)
    columns = np.rint(points_mm.real / pixel_mm[1]).astype(int).clip(0, images.shape[2] - 1)
    crop = images[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    by_pixel = np.ascontiguousarray(crop.transpose(1, 2, 0)).reshape(-1, len(images))
    return np.asarray(by_pixel.take((rows - rows.min()) * crop.shape[2] + columns - columns.min(), 0))


def ray_points(centre_mm: complex, directions: Array, reach_mm: float) -> Array:
    """(step, ray) complex points."""
    return np.asarray(centre_mm + np.arange(STEP_MM / 2, reach_mm, STEP_MM)[:, None] * directions)


def lv_centres_mm(heart: Heart) -> tuple[Array, Array]:
    """Each slice's centre, inside the cavity at both ED and ES if it can be; and its shift."""
    centres, middles, weights = (np.zeros(len(heart.masks), kind) for kind in (complex, complex, float))
    for index, masks in enumerate(heart.masks[:, heart.phases]):
        ventricle = (masks == Label.LV.value) | (masks == Label.MYOCARDIUM.value)
        rows, columns = ventricle.any(0).nonzero()
        if len(rows):
            points = columns * heart.pixel_mm[1] + 1j * rows * heart.pixel_mm[0]
            cavity = masks[:, rows, columns] == Label.LV.value
            centres[index] = np.average(points, weights=1e-3 + 0.03 * cavity.any(0) + cavity.all(0))
            middles[index] = np.average(points, weights=ventricle[:, rows, columns].sum(0))
            weights[index] = heart.areas_mm2[index, heart.phases, Label.MYOCARDIUM].mean() * cavity.any()
    if np.count_nonzero(weights) < 3:
        raise VisitError("no 3D fit", "fewer than three slices show the LV")
    axis = np.polyval(np.polyfit(heart.depth_mm, middles, 1, w=weights), heart.depth_mm)
    # A sliver of ventricle in an end slice says little of where that slice lies.
    trust = np.clip(weights / (0.4 * weights.max()) - 0.5, 0, 1)
    return np.where(centres != 0, centres, axis), trust * (middles - axis)


def find_axes(heart: Heart) -> Axes:
    """The septum is where the RV touches the LV at ED, in the middle of the ventricle."""
    centres_mm, shifts_mm = lv_centres_mm(heart)
    ed, directions = heart.phases[0], np.exp(1j * np.radians(np.arange(0, 360, 2)))
    holding = np.flatnonzero(heart.areas_mm2[:, ed, Label.LV])
    contact = []
    for index in holding[len(holding) // 6 : max(2, round(0.7 * len(holding)))]:
        points_mm = ray_points(centres_mm[index], directions, LV_REACH_MM)
        labels = along_rays(heart.masks[index, ed : ed + 1], heart.pixel_mm, points_mm)[..., 0]
        is_rv, wall = labels == Label.RV, np.isin(labels, (Label.LV, Label.MYOCARDIUM)).sum(0)
        if (touching := is_rv.any(0) & (is_rv.argmax(0) - wall < CONTACT_MM / STEP_MM)).any():
            contact.append(touching)
    if not contact:
        raise VisitError("no 3D fit", "the RV doesn't touch the LV, so the segments have no anchor")
    share = np.mean(contact, 0)
    half_deg = float(np.clip(180 * share.mean(), *SEPTUM_HALF_DEG))
    return Axes(centres_mm, shifts_mm, float(np.angle(share @ directions)), half_deg)


def by_arc_length(lines: Tensor, shares: Tensor) -> Tensor:
    """Points at those shares of the way along (..., point) complex polylines."""
    lengths = torch.nn.functional.pad(lines.diff().abs().add(1e-5).cumsum(-1), (1, 0))
    wanted = shares * lengths[..., -1:]
    after = torch.searchsorted(lengths, wanted).clamp(1, lines.shape[-1] - 1)
    start, stop = lengths.gather(-1, after - 1), lengths.gather(-1, after)
    first = lines.gather(-1, after - 1)
    return first + (lines.gather(-1, after) - first) * ((wanted - start) / (stop - start).clamp(min=1e-6))


def rv_rings(inner_mm: Tensor, depth_mm: Tensor, directions: Tensor) -> Tensor:
    """(..., spoke) complex offsets, from where (..., ray) rays enter the RV and how far they run in it."""
    hit = depth_mm > 0
    # A ray that misses repeats its neighbour, which adds no length to the line.
    nearest = torch.maximum(
        (hit * torch.arange(hit.shape[-1])).cummax(-1).values, hit.byte().argmax(-1, True)
    )
    inner, outer = ((radius * directions).gather(-1, nearest) for radius in (inner_mm, inner_mm + depth_mm))
    free_wall = torch.cat([inner[..., -1:], outer.flip(-1), inner[..., :1]], -1)
    septal, free = torch.linspace(0, 1, RV_SEPTAL_SPOKES), torch.linspace(0, 1, SPOKES - RV_SEPTAL_SPOKES + 2)
    return torch.cat([by_arc_length(inner, septal), by_arc_length(free_wall, free[1:-1])], -1)


def extents_mm(areas_mm2: Array, depth_mm: Array, spacing_mm: float) -> Array:
    """(frame, surface, 2) from (frame, surface, slice) areas, to a fraction of a slice."""
    present, count = areas_mm2 > LEAST_AREA_MM2, len(depth_mm)
    first, last = present.argmax(-1), count - 1 - present[..., ::-1].argmax(-1)

    def area(index: Array) -> Array:
        return np.take_along_axis(areas_mm2, index.clip(0, count - 1)[..., None], -1)[..., 0]

    fullness = np.minimum(1, area(first) / (area(first + 1) * FULL_SLICE_SHARE + 1))
    base = depth_mm[first] + spacing_mm * (0.5 - fullness)
    # A half-ellipsoid's area falls in a straight line with the square of the distance from its base.
    reach, steps = (
        (depth_mm[last] - base) / spacing_mm,
        area(last) / np.maximum(area(last - 1) - area(last), 1),
    )
    beyond = np.sqrt(reach**2 + steps * np.maximum(2 * reach - 1, 0)) - reach
    tip = depth_mm[last] + spacing_mm * np.clip(beyond, 0.1, np.where(last == count - 1, 1.3, 1.0))
    base[:, EPI], tip[:, EPI] = base[:, ENDO], np.maximum(tip[:, EPI], tip[:, ENDO] + 2 * LEAST_WALL_MM)
    return np.stack([base, np.maximum(tip, base + spacing_mm)], -1)


def find_contours(heart: Heart, axes: Axes, frames: list[int] | slice) -> Contours:
    lv_rays, rv_rays = axes.directions(axes.spoke_deg), axes.directions(RV_RAYS_DEG)
    lv_steps, rv_steps = [], []
    for masks, centre_mm in zip(heart.masks, axes.centres_mm, strict=True):
        labels = along_rays(masks[frames], heart.pixel_mm, ray_points(centre_mm, lv_rays, LV_REACH_MM))
        cavity, wall = ((labels == label.value).sum(0, np.uint8) for label in (Label.LV, Label.MYOCARDIUM))
        lv_steps.append((cavity, wall, labels[0] == Label.LV.value, labels[0] > 0))
        is_rv = (
            along_rays(masks[frames], heart.pixel_mm, ray_points(centre_mm, rv_rays, RV_REACH_MM))
            == Label.RV.value
        )
        countdown = np.arange(len(is_rv), 0, -1, dtype=np.uint8)[:, None, None]
        rv_steps.append((len(is_rv) - (is_rv * countdown).max(0), is_rv.sum(0, np.uint8)))
    cavity, wall, in_cavity, in_lv = torch.tensor(np.array(lv_steps)).permute(1, 3, 0, 2).float()
    rv_inner, rv_depth = torch.tensor(np.array(rv_steps)).permute(1, 3, 0, 2).contiguous().float() * STEP_MM
    lv_rays_fit, rv_rays_fit, origins = (
        torch.tensor(axes.to_fit(points), dtype=torch.complex64)
        for points in (lv_rays, rv_rays, axes.centres_mm - axes.shifts_mm)
    )
    rings = [cavity * STEP_MM * lv_rays_fit, (cavity + wall) * STEP_MM * lv_rays_fit]
    points = torch.stack([*rings, rv_rings(rv_inner, rv_depth, rv_rays_fit)], 1) + origins[:, None]

    areas = heart.areas_mm2[:, frames, 1:].transpose(1, 2, 0).copy()
    areas[:, EPI] += areas[:, ENDO]
    has_rv = ((rv_depth > 0).sum(-1, True) > 2).expand_as(wall)
    valid = torch.stack([in_cavity > 0, (in_lv > 0) & (wall * STEP_MM >= LEAST_WALL_MM), has_rv], 1)
    valid &= torch.tensor(areas > LEAST_AREA_MM2)[..., None]
    extents = torch.tensor(extents_mm(areas, heart.depth_mm, heart.spacing_mm), dtype=torch.float32)
    absent = ~valid[:, RV].flatten(1).any(1)
    extents[absent, RV] = extents[absent, ENDO]
    depth_mm = torch.tensor(heart.depth_mm.copy(), dtype=torch.float32)
    return Contours(axes, depth_mm, torch.view_as_real(points), valid, extents)
