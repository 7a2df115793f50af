"""Batches for the U-Nets: random views of labelled slices, each between its two neighbours."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.window import standardise, with_neighbours
from cohort.kernels.segmentation.outputs import VALVES, footprints
from cohort.kernels.values import Array, Label
from cohort.training.artefacts import restyle, spoilt
from cohort.training.augmentation import Source, later_in_beat, random_poses
from cohort.training.targets import Targets

TRIO, NEIGHBOURS = 3, slice(0, None, 2)
# That a neighbour is absent, as at a stack's end, which must not be mistaken for the heart's.
NONE_ABOVE_CHANCE, NONE_BELOW_CHANCE = 0.2, 0.15
FAR_NEIGHBOURS_CHANCE = 0.06
BREATH_HOLD_CHANCE, BREATH_HOLD_MM = 0.12, 3.5
# Without a made-up slice above the first, one with a picture above it would nearly always be ventricle.
MADE_UP_ABOVE_CHANCE, MADE_UP_ZOOMS = 0.3, (0.9, 1.25)
OTHER_PHASE_CHANCE, MOST_LOG_GROWTH, LEAST_BEATING_RADIUS_MM = 0.25, 0.2, 8.0
BETWEEN_SLICES_CHANCE = 0.08


@dataclass(frozen=True)
class Views:
    """How a network's training crops are framed.

    restyled_share: of crops that get another scanner's look.
    artefact_share: of slices that get a fault of their own.
    """

    sides: tuple[int, ...]
    shift_mm: float
    either_way_up: bool
    restyled_share: float = 1.0
    artefact_share: float = 0.0


@dataclass(frozen=True)
class Batch:
    """What is known of n crops. shares: (n, label, row, column). drawn: (n, label).

    trust: (n, 1, row, column) the weight of each pixel's label.
    footprints: (n, valve, row, column) where each ventricle lies in the stack as a whole.
    depth_bounds_mm: (n, valve, 2) the least and greatest depth of the slice below each valve.
    place: (n,) of each slice in its stack, from -1 at the basal end to 1 at the apical.
    """

    shares: Tensor
    drawn: Tensor
    trust: Tensor
    footprints: Tensor
    depth_bounds_mm: Tensor
    place: Tensor


@dataclass(frozen=True)
class Pick:
    """One slice, before it is posed.

    planes: (plane, row, column) the trio of slices, 3 label shares, the doubt and 2 footprints.
    numbers: what else is known of it, and what was drawn for it by chance, by name.
    """

    planes: Tensor
    numbers: dict[str, Array | float]


class TeachingStack:
    """All that a U-Net learns from one stack."""

    def __init__(self, targets: Targets, network_pixel_mm: float, device: torch.device) -> None:
        source = Source(targets.stack, network_pixel_mm, torch.device("cpu"), targets.trust)
        self.images = source.images.to(device, torch.float16).split(1)
        self.labels = torch.cat([source.shares, source.doubt], 1).to(device).unbind()
        self.footprints = footprints(source.shares.float().mean(0)).to(device, torch.float16)
        self.drawn, self.depth_bounds_mm = targets.stack.drawn.copy(), targets.depth_bounds_mm
        self.drawn[:, Label.BACKGROUND] = True
        self.step, self.centre_mm = source.step, source.centre_mm
        self.half_side_mm = (np.array(source.images.shape[1:]) - 1) * source.pixel_mm / 2
        cavities = source.shares[:, 0].float().numpy()
        self.cavity_radii_mm = np.sqrt(cavities.sum((1, 2)) * source.pixel_mm.prod() / np.pi)
        centres = np.array([ndimage.center_of_mass(cavity + 1e-9) for cavity in cavities])
        self.cavity_centres_mm = centres * source.pixel_mm - source.centre_mm

    def planes(self, trio: list[int]) -> Tensor:
        images = [self.images[min(index, len(self.images) - 1)] for index in trio]
        return torch.cat([*images, self.labels[trio[1]], self.footprints]).float()

    def pick(self, index: int, rng: Generator) -> Pick:
        step = self.step * (2 if rng.random() < FAR_NEIGHBOURS_CHANCE else 1)
        above, _, below = with_neighbours(index, step, len(self.images))
        above = index if rng.random() < NONE_ABOVE_CHANCE else above
        below = index if rng.random() < NONE_BELOW_CHANCE else below
        planes, bounds_mm = self.planes([above, index, below]), self.depth_bounds_mm[index]
        is_drawn_as_next = self.drawn[index].tolist() in self.drawn[index + 1 : index + 2].tolist()
        if is_drawn_as_next and rng.random() < BETWEEN_SLICES_CHANCE:
            # A blend with the next slice looks like one between the two, so depth is learned as a continuum.
            share = rng.random()
            planes = planes.lerp_(self.planes([above + 1, index + 1, below + 1]), share)
            bounds_mm = (1 - share) * bounds_mm + share * self.depth_bounds_mm[index + 1]

        is_moved = (rng.random(2) < BREATH_HOLD_CHANCE) & (above != index, below != index)
        zooms = np.ones(2)
        if index == 0 and rng.random() < MADE_UP_ABOVE_CHANCE:
            is_moved[0], zooms[0] = True, rng.uniform(*MADE_UP_ZOOMS)
        radius_mm = self.cavity_radii_mm[index]
        is_later = radius_mm > LEAST_BEATING_RADIUS_MM and rng.random() < OTHER_PHASE_CHANCE
        numbers: dict[str, Array | float] = {
            "centre_mm": self.centre_mm,
            "half_side_mm": self.half_side_mm,
            "cavity_centre_mm": self.cavity_centres_mm[index],
            "cavity_radius_mm": radius_mm,
            "growth": math.exp(is_later * rng.uniform(-MOST_LOG_GROWTH, MOST_LOG_GROWTH)),
            "neighbour_zooms": zooms,
            "neighbour_shifts_mm": rng.normal(0, BREATH_HOLD_MM, (2, 2)) * is_moved[:, None],
            "drawn": self.drawn[index],
            "depth_bounds_mm": bounds_mm,
            "place": (2 * index + 1) / len(self.images) - 1,
        }
        return Pick(planes, numbers)


def on_device(picks: list[Pick]) -> dict[str, Tensor]:
    """Each of the picks' numbers as an (n, ...) tensor."""
    columns = {
        name: np.array([pick.numbers[name] for pick in picks], np.float32) for name in picks[0].numbers
    }
    device = picks[0].planes.device
    return {name: torch.from_numpy(column).to(device, non_blocking=True) for name, column in columns.items()}


def posed(picks: list[Pick], numbers: dict[str, Tensor], offsets_mm: Tensor) -> Tensor:
    """(n, plane, row, column), at (n, row, column, 2) offsets from each heart's centre."""

    def each(name: str) -> Tensor:
        return numbers[name].view(len(picks), 1, 1, -1)

    offsets_mm = later_in_beat(offsets_mm, each("cavity_centre_mm"), each("cavity_radius_mm"), each("growth"))
    grids = ((offsets_mm + each("centre_mm")) / each("half_side_mm") - 1).flip(-1).split(1)
    pairs = zip(picks, grids, strict=True)
    return torch.cat(
        [functional.grid_sample(pick.planes[None], grid, align_corners=True) for pick, grid in pairs]
    )


def moved(images: Tensor, zooms: Tensor, shifts_pixels: Tensor) -> Tensor:
    """(..., row, column) images, each zoomed about its centre and moved by its (..., 2) shift."""
    flat, side = images.reshape(-1, 1, *images.shape[-2:]), images.shape[-1]
    axis = torch.linspace(-1, 1, side, device=images.device)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
    grids = grid * zooms.view(-1, 1, 1, 1) + shifts_pixels.view(-1, 1, 1, 2) / (side / 2)
    return functional.grid_sample(flat, grids, padding_mode="border", align_corners=True).view(images.shape)


def random_batch(
    slices: list[tuple[TeachingStack, int]], views: Views, pixel_mm: float, rng: Generator
) -> tuple[Tensor, Batch]:
    """A view of each (stack, slice): (n, 3, row, column) images, and their labels."""
    picks = [stack.pick(index, rng) for stack, index in slices]
    numbers, side = on_device(picks), int(rng.choice(views.sides))
    crops = posed(picks, numbers, random_poses(len(picks), side, pixel_mm, views.shift_mm, picks[0].planes))
    images, shares, doubt, footprint = crops.split([TRIO, len(Label) - 1, 1, len(VALVES)], 1)
    images = images.contiguous()
    shifts_pixels = numbers["neighbour_shifts_mm"] / pixel_mm
    images[:, NEIGHBOURS] = moved(images[:, NEIGHBOURS], numbers["neighbour_zooms"], shifts_pixels)
    lv, _, rv = shares.unbind(1)
    images = spoilt(images, lv + rv, views.artefact_share)
    restyled = round(views.restyled_share * len(picks))
    images[:restyled] = restyle(images[:restyled])
    if views.either_way_up:
        images[::2] = images[::2].flip(1)
    batch = Batch(
        shares=torch.cat([1 - shares.sum(1, keepdim=True), shares], 1),
        drawn=numbers["drawn"].bool(),
        trust=1 - doubt,
        footprints=footprint,
        depth_bounds_mm=numbers["depth_bounds_mm"],
        place=numbers["place"],
    )
    return standardise(images, (2, 3)), batch
