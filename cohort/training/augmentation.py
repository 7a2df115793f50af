"""Random training views of labelled slices: other poses, coils, contrasts and resolutions."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.window import Sampler, Window, context_step, standardise, with_neighbours
from cohort.kernels.values import Label, LabelledStack

LONE_SLICE_CHANCE = 0.15  # Per neighbour: a stack's end must not be mistaken for the heart's.
OFF_HEART_CHANCE = 0.02


@dataclass(frozen=True)
class Views:
    """How a network's training crops are framed.

    restyled_share: of crops that get another scanner's look.
    atrial_share: the least share of crops from slices past the base, which tight stacks rarely have.
    """

    sides: tuple[int, ...]
    shift_mm: float
    either_way_up: bool
    restyled_share: float = 1.0
    atrial_share: float = 0.0


@dataclass(frozen=True)
class Batch:
    """images (n, 3, row, column); shares (n, label, row, column); drawn (n, label).

    depth: (n,) each slice's place in its stack, from -1 at the basal end to 1 at the apical.
    """

    images: Tensor
    shares: Tensor
    drawn: Tensor
    depth: Tensor


class Source:
    """A labelled stack, ready to be cropped many times."""

    def __init__(self, stack: LabelledStack, network_pixel_mm: float, device: torch.device) -> None:
        images = torch.from_numpy(stack.images.astype(np.float32))
        masks = torch.from_numpy(stack.masks.astype(np.int64))
        heart = (masks.any(0) if masks.any() else torch.ones_like(masks[0])).nonzero()
        self.centre_mm = ((heart.amin(0) + heart.amax(0)) / 2).numpy() * stack.pixel_mm
        planes = torch.cat(
            [images[:, None] - images.min(), functional.one_hot(masks, 4).movedim(-1, 1)[:, 1:]], 1
        )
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
        self.shares = planes[:, 1:].to(device, torch.float16)
        self.drawn = torch.from_numpy(stack.drawn.copy()).to(device)
        self.step = context_step(stack.slice_spacing_mm)

    def crop(self, index: int, offsets_mm: Tensor, rng: Generator) -> Tensor:
        """Sample 3 slices and 3 label shares at (row, column, 2) offsets from the heart's centre."""
        step = self.step * (2 if rng.random() < 0.1 else 1)
        trio = with_neighbours(index, step, len(self.images))
        trio = [index if rng.random() < LONE_SLICE_CHANCE else neighbour for neighbour in trio]
        return self.sample(torch.cat([self.images[trio], self.shares[index]]), offsets_mm)

    def whole_slices(self, indices: list[int], offsets_mm: Tensor) -> Tensor:
        """(slice, 4, row, column): each slice's image and label shares."""
        planes = torch.cat([self.images[indices, None], self.shares[indices]], 1)
        return self.sample(planes.flatten(0, 1), offsets_mm).view(len(indices), -1, *offsets_mm.shape[:2])

    def sample(self, planes: Tensor, offsets_mm: Tensor) -> Tensor:
        half_mm = (np.array(planes.shape[1:]) - 1) * self.pixel_mm / 2
        grid = (offsets_mm + offsets_mm.new_tensor(self.centre_mm)) / offsets_mm.new_tensor(half_mm) - 1
        return functional.grid_sample(planes[None], grid.flip(-1)[None], align_corners=True)[0]


def smooth_noise(shape: tuple[int, int], knots: int, side: int, like: Tensor) -> Tensor:
    """(*shape, side, side) Gaussian fields that vary over side / knots pixels."""
    spread: Tensor = functional.interpolate(torch.eye(knots)[None, None], (side, knots), mode="bicubic")[
        0, 0
    ].to(like)
    return spread @ torch.randn(*shape, knots, knots, device=like.device) @ spread.T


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


def restyle(images: Tensor) -> Tensor:
    """Give (n, 3, row, column) images another scanner's look."""
    count, _, side, _ = images.shape

    def some(chance: float, high: float) -> Tensor:
        return (torch.rand(count, 1, 1, 1) * high * (torch.rand(count, 1, 1, 1) < chance)).to(images)

    images = images * (smooth_noise((count, 1), 4, side, images) * some(0.7, 0.45)).exp()
    images = images / images.mean((2, 3), keepdim=True).clamp(min=1e-6)
    images = (images + 1e-6) ** (some(0.8, 0.45) - some(0.8, 0.45)).exp()
    clipped = images.clamp(max=1.8 + some(1, 2))  # As in images saved with 8 bits.
    images = torch.where(some(0.15, 1) > 0, clipped, images)
    taps = images.new_tensor([0.25, 0.5, 0.25])
    blurred = functional.conv2d(images, torch.outer(taps, taps).expand(3, 1, 3, 3), padding=1, groups=3)
    images = torch.lerp(images, blurred, some(0.4, 1.2) - some(0.2, 0.8))
    return (images + torch.randn_like(images) * some(0.4, 0.12)).abs()


def random_batch(picks: list[tuple[Source, int]], views: Views, pixel_mm: float, rng: Generator) -> Batch:
    """One view of each (source, slice)."""
    like = picks[0][0].images
    poses = random_poses(len(picks), int(rng.choice(views.sides)), pixel_mm, views.shift_mm, like)
    crops = torch.stack(
        [source.crop(index, pose, rng) for (source, index), pose in zip(picks, poses, strict=True)]
    )
    for crop, (source, index), pose in zip(crops, picks, poses, strict=True):
        if views.atrial_share and index == 0 and rng.random() < 0.5:
            # Else a slice with another picture above it would nearly always be ventricle.
            moved = pose * rng.uniform(0.9, 1.25) + pose.new_tensor(rng.normal(0, 4, 2))
            crop[0] = source.sample(source.images[:1], moved)[0]
    is_restyled = torch.rand(len(picks), 1, 1, 1, device=like.device) < views.restyled_share
    images, shares = torch.where(is_restyled, restyle(crops[:, :3]), crops[:, :3]), crops[:, 3:]
    images = standardise(images, (2, 3))
    base_first = torch.rand(len(picks), device=like.device) >= 0.5 * views.either_way_up
    images = torch.where(base_first[:, None, None, None], images, images.flip(1))
    drawn = torch.stack([source.drawn[index] for source, index in picks])
    drawn[:, Label.BACKGROUND] = True
    depth = like.new_tensor([(2 * index + 1) / len(source.images) - 1 for source, index in picks])
    return Batch(images, torch.cat([1 - shares.sum(1, keepdim=True), shares], 1), drawn, depth)
