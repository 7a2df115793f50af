"""Labelled stacks in random poses, for every network's training."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.window import Sampler, Window, context_step
from cohort.kernels.values import Array, Label, LabelledStack
from cohort.training.artefacts import smooth_noise

BEAT_REACH_MM = 40.0
OFF_HEART_CHANCE, OFF_HEART_MM = 0.02, 120.0
MOST_WARP_MM = 3.0


class Source:
    """A labelled stack, ready to be cropped many times. `doubt` is one less the trust in each pixel's label."""

    def __init__(
        self, stack: LabelledStack, network_pixel_mm: float, device: torch.device, trust: Array | float = 1.0
    ) -> None:
        images = torch.from_numpy(stack.images.astype(np.float32))
        masks = torch.from_numpy(stack.masks.astype(np.int64))
        heart = (masks.any(0) if masks.any() else torch.ones_like(masks[0])).nonzero()
        self.centre_mm = ((heart.amin(0) + heart.amax(0)) / 2).numpy() * stack.pixel_mm
        shares = [masks == label.value for label in (Label.LV, Label.MYOCARDIUM, Label.RV)]
        doubt = (1 - torch.as_tensor(trust)).expand_as(images)
        planes = torch.stack([images - images.min(), *shares, doubt], 1)
        self.pixel_mm = np.array(stack.pixel_mm)
        if min(stack.pixel_mm) < 0.75 * network_pixel_mm:
            # Shrink once, as inference does, so that the crops don't alias.
            half_mm = (np.array(images.shape[1:]) - 1) * self.pixel_mm / 2
            rows, columns = (2 * half_mm / network_pixel_mm).astype(int) + 1
            window = Window((half_mm[0], half_mm[1]), (rows, columns), network_pixel_mm)
            planes = Sampler(planes.shape[2:], stack.pixel_mm, window, planes.device)(planes.numpy())
            self.centre_mm -= [float(window.axis_mm(axis)[0]) for axis in (0, 1)]
            self.pixel_mm = np.full(2, network_pixel_mm)
        self.images = (planes[:, 0] / planes[:, 0].max()).to(device)
        self.shares, self.doubt = planes[:, 1:].to(device, torch.float16).split([len(shares), 1], 1)
        self.drawn = torch.from_numpy(stack.drawn.copy()).to(device)
        self.step = context_step(stack.slice_spacing_mm)

    def whole_slices(self, indices: list[int], offsets_mm: Tensor) -> Tensor:
        """(slice, 4, row, column): each slice's image and label shares."""
        planes = torch.cat([self.images[indices, None], self.shares[indices]], 1)
        return self.sample(planes.flatten(0, 1), offsets_mm).view(len(indices), -1, *offsets_mm.shape[:2])

    def sample(self, planes: Tensor, offsets_mm: Tensor) -> Tensor:
        half_mm = (np.array(planes.shape[1:]) - 1) * self.pixel_mm / 2
        grid = (offsets_mm + offsets_mm.new_tensor(self.centre_mm)) / offsets_mm.new_tensor(half_mm) - 1
        return functional.grid_sample(planes[None], grid.flip(-1)[None], align_corners=True)[0]


def random_poses(
    count: int,
    side: int,
    pixel_mm: float,
    shift_mm: float,
    like: Tensor,
    off_heart_chance: float = OFF_HEART_CHANCE,
    zoom: float = 1.0,
    most_turn_rad: float = math.pi,
    mirror_chance: float = 0.5,
) -> Tensor:
    """(count, side, side, 2) offsets in mm: turned, mirrored, zoomed, stretched, warped and shifted."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return like.new_empty(count, *shape, dtype=torch.float32).uniform_(low, high)

    angle = uniform(-most_turn_rad, most_turn_rad)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    stretch, stray = torch.randn(2, count, 2, device=like.device)
    scale = (zoom * (uniform(-0.22, 0.28, 1) + 0.05 * stretch)).exp()
    scale[:, 0] *= torch.where(uniform(0, 1) < mirror_chance, -1, 1)
    shift = uniform(-shift_mm, shift_mm, 2) + OFF_HEART_MM * stray * (uniform(0, 1, 1) < off_heart_chance)
    axis = (torch.arange(side, device=like.device) - (side - 1) / 2) * pixel_mm
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), -1)
    warp = smooth_noise((count, 2), 6, side, like).movedim(1, -1) * uniform(0, MOST_WARP_MM, 1, 1, 1)
    points: Tensor = grid + warp
    down, across = points[..., :1], points[..., 1:]
    matrices: Tensor = (scale[:, :, None] * turn)[:, None, None]
    return torch.add(down * matrices[..., 0, :] + across * matrices[..., 1, :], shift[:, None, None])


def later_in_beat(offsets_mm: Tensor, centre_mm: Tensor, radius_mm: Tensor, growth: Tensor) -> Tensor:
    """Offsets at which a slice looks as it would with its cavity's radius times `growth`.

    The muscle around the cavity keeps its area, so a wall thickens as it contracts. Only ED and ES are ever
    labelled, and this makes the frames between them.
    """
    from_centre_mm, new_radius_mm = offsets_mm - centre_mm, radius_mm * growth
    distance_mm = from_centre_mm.square().sum(-1, keepdim=True).sqrt().clamp(min=new_radius_mm + 1e-3)
    fade = (-(((distance_mm - new_radius_mm) / BEAT_REACH_MM) ** 2)).exp()
    scale = (1 + fade * (radius_mm**2 - new_radius_mm**2) / distance_mm.square()).sqrt()
    return centre_mm + from_centre_mm * scale
