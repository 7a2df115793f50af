"""Random training views of labelled slices: other poses, coils, contrasts and resolutions."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.window import Sampler, Window, context_step, standardise, with_neighbours
from cohort.kernels.segmentation.outputs import VALVES, footprints
from cohort.kernels.values import Array, Label, LabelledStack
from cohort.training.artefacts import restyle, smooth_noise, spoil
from cohort.training.targets import Targets

# That a neighbour is absent, as at a stack's end, which must not be mistaken for the heart's.
NONE_ABOVE_CHANCE, NONE_BELOW_CHANCE = 0.25, 0.15
FAR_NEIGHBOURS_CHANCE = 0.06
OTHER_PHASE_CHANCE, MOST_LOG_GROWTH, BEAT_REACH_MM = 0.25, 0.2, 40.0
LEAST_BEATING_RADIUS_MM = 8.0
OFF_HEART_CHANCE = 0.02


@dataclass(frozen=True)
class Views:
    """How a network's training crops are framed.

    restyled_share: of crops that get another scanner's look.
    artefact_chance: that any one slice of a crop gets a fault of its own.
    """

    sides: tuple[int, ...]
    shift_mm: float
    either_way_up: bool
    restyled_share: float = 1.0
    artefact_chance: float = 0.0


@dataclass(frozen=True)
class Batch:
    """images (n, 3, row, column); shares (n, label, row, column); drawn (n, label).

    trust: (n, 1, row, column) the weight of each pixel's label.
    footprints: (n, valve, row, column) where each ventricle lies in the stack as a whole.
    depth_bounds_mm: (n, valve, 2) the least and greatest depth of the slice below each valve.
    place: (n,) of each slice in its stack, from -1 at the basal end to 1 at the apical.
    """

    images: Tensor
    shares: Tensor
    drawn: Tensor
    trust: Tensor
    footprints: Tensor
    depth_bounds_mm: Tensor
    place: Tensor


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


class TeachingStack:
    """All that a U-Net learns from one stack."""

    def __init__(self, targets: Targets, network_pixel_mm: float, device: torch.device) -> None:
        self.source = source = Source(targets.stack, network_pixel_mm, device, targets.trust)
        self.footprints = footprints(source.shares.float().mean(0))
        self.depth_bounds_mm = source.images.new_tensor(targets.depth_bounds_mm)
        cavities = source.shares[:, 0].float().cpu().numpy()
        self.cavity_radii_mm = np.sqrt(cavities.sum((1, 2)) * source.pixel_mm.prod() / np.pi)
        centres = np.array([ndimage.center_of_mass(cavity + 1e-9) for cavity in cavities])
        self.cavity_centres_mm = source.images.new_tensor(centres * source.pixel_mm - source.centre_mm)

    def crop(self, index: int, offsets_mm: Tensor, rng: Generator) -> Tensor:
        """3 slices, 3 label shares, the doubt and 2 footprints, at (row, column, 2) offsets from the heart's centre."""
        source, radius_mm = self.source, self.cavity_radii_mm[index]
        step = source.step * (2 if rng.random() < FAR_NEIGHBOURS_CHANCE else 1)
        above, _, below = with_neighbours(index, step, len(source.images))
        above = index if rng.random() < NONE_ABOVE_CHANCE else above
        below = index if rng.random() < NONE_BELOW_CHANCE else below
        if radius_mm > LEAST_BEATING_RADIUS_MM and rng.random() < OTHER_PHASE_CHANCE:
            growth = math.exp(rng.uniform(-MOST_LOG_GROWTH, MOST_LOG_GROWTH))
            offsets_mm = later_in_beat(offsets_mm, self.cavity_centres_mm[index], radius_mm, growth)
        planes = [
            source.images[[above, index, below]],
            source.shares[index],
            source.doubt[index],
            self.footprints,
        ]
        crop = source.sample(torch.cat(planes), offsets_mm)
        if index == 0 and rng.random() < 0.3:
            # Else, in tight stacks, a slice with another picture above it would nearly always be ventricle.
            moved_mm = offsets_mm * rng.uniform(0.9, 1.25) + offsets_mm.new_tensor(rng.normal(0, 4, 2))
            crop[0] = source.sample(source.images[:1], moved_mm)[0]
        return crop


def random_poses(
    count: int,
    side: int,
    pixel_mm: float,
    shift_mm: float,
    like: Tensor,
    off_heart_chance: float = OFF_HEART_CHANCE,
    zoom: float = 1.0,
) -> Tensor:
    """(count, side, side, 2) offsets in mm: turned, mirrored, zoomed, stretched, warped and shifted."""
    angle = torch.rand(count) * 2 * math.pi
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    scale = (zoom * (torch.empty(count, 1).uniform_(-0.22, 0.28) + 0.05 * torch.randn(count, 2))).exp()
    scale[:, 0] *= torch.randint(2, (count,)) * 2 - 1
    shift = torch.empty(count, 2).uniform_(-shift_mm, shift_mm)
    shift += 120 * torch.randn(count, 2) * (torch.rand(count, 1) < off_heart_chance)
    axis = (torch.arange(side).to(like) - (side - 1) / 2) * pixel_mm
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), -1)
    warp = smooth_noise((count, 2), 6, side, like).movedim(1, -1) * 3 * torch.rand(count, 1, 1, 1).to(like)
    matrices = (scale[:, :, None] * turn).to(like)
    return (grid + warp) @ matrices[:, None] + shift[:, None, None].to(like)


def later_in_beat(offsets_mm: Tensor, centre_mm: Tensor, radius_mm: float, growth: float) -> Tensor:
    """Offsets at which a slice looks as it would with its cavity's radius times `growth`.

    The muscle around the cavity keeps its area, so a wall thickens as it contracts. Only ED and ES are ever
    labelled, and this makes the frames between them.
    """
    from_centre_mm, new_radius_mm = offsets_mm - centre_mm, radius_mm * growth
    distance_mm = from_centre_mm.square().sum(-1, keepdim=True).sqrt().clamp(min=new_radius_mm)
    fade = (-(((distance_mm - new_radius_mm) / BEAT_REACH_MM) ** 2)).exp()
    scale = (1 + fade * (radius_mm**2 - new_radius_mm**2) / distance_mm.square()).sqrt()
    return centre_mm + from_centre_mm * scale


def random_batch(
    picks: list[tuple[TeachingStack, int]], views: Views, pixel_mm: float, rng: Generator
) -> Batch:
    """One view of each (stack, slice)."""
    like = picks[0][0].source.images
    poses = random_poses(len(picks), int(rng.choice(views.sides)), pixel_mm, views.shift_mm, like)
    crops = torch.stack(
        [each.crop(index, pose, rng) for (each, index), pose in zip(picks, poses, strict=True)]
    )
    images, shares, doubt, footprint = crops.split([3, len(Label) - 1, 1, len(VALVES)], 1)
    images = images.contiguous()
    for trio, (lv, _, rv) in zip(images, shares, strict=True):
        spoil(trio, lv + rv, views.artefact_chance)
    restyled = round(views.restyled_share * len(picks))
    images[:restyled] = restyle(images[:restyled])
    images = standardise(images, (2, 3))
    if views.either_way_up:
        images[::2] = images[::2].flip(1)
    drawn = torch.stack([each.source.drawn[index] for each, index in picks])
    drawn[:, Label.BACKGROUND] = True
    return Batch(
        images=images,
        shares=torch.cat([1 - shares.sum(1, keepdim=True), shares], 1),
        drawn=drawn,
        trust=1 - doubt,
        footprints=footprint,
        depth_bounds_mm=torch.stack([each.depth_bounds_mm[index] for each, index in picks]),
        place=like.new_tensor([(2 * index + 1) / len(each.source.images) - 1 for each, index in picks]),
    )
