"""Random runs of slices towards either end of the heart, cut from stacks that all lie on the training device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.completion.detector import cavity_centre_mm
from cohort.kernels.completion.shortfall import ED
from cohort.kernels.geometry.heart import ENDS, STRUCTURES, End, Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Sampler, Window, context_step
from cohort.kernels.values import Label
from cohort.training.slice_levels import Levelled

SIDE, PIXEL_MM = 144, 1.35
HALF_WIDTH_MM = SIDE * PIXEL_MM / 2
END_WEIGHTS = {"base": 3.0, "apex": 1.0}  # The base holds more volume, and is harder.
FULLY_DRAWN_WEIGHT = 2.0
SPARSE_WEIGHT = 0.06  # Of runs that take every other slice, as a stack with wide gaps does.
WEIGHT_HALVES_MM = (
    25.0  # Whole or one slice short is the usual question, so levels near the end come oftener.
)


class Run(NamedTuple):
    """One run, or a batch of them along a first axis.

    slices: (slice,) places in the bank: three inner to outer, then any that are to be drawn.
    levels_mm: (slice, phase). cavity_mm: (2,) from the heart's centre to the LV's, in the first three slices.
    subject: its place among the bank's subjects.
    """

    slices: Tensor
    levels_mm: Tensor
    is_apex: Tensor
    spacing_mm: Tensor
    cavity_mm: Tensor
    subject: Tensor


@dataclass(frozen=True)
class RunShape:
    """drawn: how many slices follow the first three. levels_mm: the range of the last slice's level at ED."""

    drawn: int
    levels_mm: tuple[float, float]


class SliceBank:
    """images, masks: (slice, phase, row, column) of all subjects in turn, each centred on its heart."""

    def __init__(self, subjects: Sequence[Levelled], device: torch.device) -> None:
        images, masks = [], []
        for each in subjects:
            heart = Heart.of(each.subject.cine, each.subject.masks, Orientation((), False))
            window = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
            sample = Sampler(heart.pixels.shape[2:], heart.pixel_mm, window, torch.device("cpu"))
            pixels = sample(heart.pixels)
            images.append((pixels / pixels.max()).half())
            labels = torch.zeros(pixels.shape, dtype=torch.uint8)
            for label in STRUCTURES:
                labels[sample(heart.masks == label.value) > 0.5] = label.value
            masks.append(labels)
        self.subjects, self.device = subjects, device
        self.own_masks = [labels[:, ED].numpy() for labels in masks]
        self.images, self.masks = torch.cat(images).to(device), torch.cat(masks).to(device)

    def images_at(self, slices: Tensor, offsets_mm: Tensor, mode: str) -> Tensor:
        """(n, slice, phase, row, column) at (n, slice, row, column, 2) offsets from the heart's centre."""
        return resampled(self.images[slices].float(), offsets_mm, mode).clamp(min=0)

    def shares_at(self, slices: Tensor, phases: Tensor, offsets_mm: Tensor) -> Tensor:
        """(n, slice, structure, row, column) in each run's one phase."""
        masks = self.masks[slices, phases[:, None]]
        shares = torch.stack([masks == label.value for label in STRUCTURES], 2).float()
        return resampled(shares, offsets_mm, "bilinear")


def resampled(planes: Tensor, offsets_mm: Tensor, mode: str) -> Tensor:
    grid = offsets_mm.flatten(0, 1).flip(-1) / HALF_WIDTH_MM
    crops = functional.grid_sample(planes.flatten(0, 1), grid, mode, align_corners=False)
    return crops.view(*planes.shape[:2], *crops.shape[1:])


def runs_towards(each: Levelled, end: End, shape: RunShape) -> Iterator[tuple[list[int], float, float]]:
    """The slices of each run, the distance between its outer ones, and how often to draw it."""
    spacing_mm, levels_mm = each.subject.cine.slice_spacing_mm, each.levels_mm[ENDS.index(end), :, ED]
    inward = 1 if end == "base" else -1
    weight = END_WEIGHTS[end] * (FULLY_DRAWN_WEIGHT if each.is_fully_drawn else 1) * spacing_mm
    is_in_range = (levels_mm >= shape.levels_mm[0]) & (levels_mm <= shape.levels_mm[1])
    for stride, stride_weight in ((1, 1.0), (2, SPARSE_WEIGHT)):
        context = stride * context_step(stride * spacing_mm)
        for last in np.flatnonzero(is_in_range).tolist():
            outermost = last + inward * stride * shape.drawn
            inner = [outermost + inward * context * count for count in (2, 1)]
            if 0 <= inner[0] < len(levels_mm):
                nearness = 1 / (1 + max(levels_mm[last], 0) / WEIGHT_HALVES_MM)
                outer = range(outermost, last - inward, -inward * stride)
                yield [*inner, *outer], stride * spacing_mm, weight * stride_weight * nearness


class Runs:
    """All the runs of one shape, but for those of the subjects that are `left_out`."""

    def __init__(self, bank: SliceBank, shape: RunShape, left_out: Sequence[str] = ()) -> None:
        runs, weights, start = [], [], 0
        for subject, (each, masks) in enumerate(zip(bank.subjects, bank.own_masks, strict=True)):
            for end in ENDS if each.subject.name not in left_out else ():
                for slices, spacing_mm, weight in runs_towards(each, end, shape):
                    if not (masks[slices[:3]] == Label.LV).any():
                        continue
                    cavity_mm = cavity_centre_mm(masks[slices[:3]], (PIXEL_MM, PIXEL_MM)) - HALF_WIDTH_MM
                    levels_mm = each.levels_mm[ENDS.index(end), slices]
                    runs.append(
                        (np.add(slices, start), levels_mm, end == "apex", spacing_mm, cavity_mm, subject)
                    )
                    weights.append(weight)
            start += len(masks)
        columns = (torch.from_numpy(np.array(column)).to(bank.device) for column in zip(*runs, strict=True))
        places, *numbers, subjects = columns
        levels, is_apex, spacings, cavities = (column.float() for column in numbers)
        self.all = Run(places, levels, is_apex, spacings, cavities, subjects)
        self.chances = torch.tensor(weights, dtype=torch.float32, device=bank.device)

    def random(self, count: int) -> Run:
        picks = torch.multinomial(self.chances, count, replacement=True)
        return Run(*(column[picks] for column in self.all))
