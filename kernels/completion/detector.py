"""Telling from the three outermost slices how far they lie from the end of the LV.

A slice's *level* is the length of LV that it and the slices beyond it hold. So the outermost slice of a whole
stack has a level of one slice spacing or less, and a slice past the ventricle has a negative one.
The network sees images alone. That makes it a witness apart from the segmenter, and valid with any segmenter.
"""

import numpy as np
import torch
from torch import Tensor, nn

from cohort.kernels.completion.conv_lstm import DenseBlocks
from cohort.kernels.completion.shortfall import PHASES
from cohort.kernels.geometry.heart import ENDS, End, Heart
from cohort.kernels.geometry.window import Sampler, Window, standardise
from cohort.kernels.networks.runtime import BatchRunner
from cohort.kernels.values import Array, Label

SIDE, PIXEL_MM = 64, 2.0
LEVEL_UNIT_MM = 20.0
STEM_WIDTH, GROWTH, HEAD_WIDTH = 64, 16, 96
ROWS, COLUMNS = -2, -1


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Detector(nn.Module):
    """From (n, slice, phase, row, column) images, inner to outer, to (n, slice, end, phase) levels in mm."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            convolution(len(PHASES), 24, stride=2),
            convolution(24, 40, stride=2),
            convolution(40, 40),
            convolution(40, STEM_WIDTH, stride=2),
            convolution(STEM_WIDTH, STEM_WIDTH),
        )
        self.blocks = DenseBlocks(STEM_WIDTH, GROWTH)
        self.mix = convolution(self.blocks.outputs, HEAD_WIDTH, stride=2)
        self.head = nn.Linear(HEAD_WIDTH, len(ENDS) * len(PHASES))

    def forward(self, views: Tensor) -> Tensor:
        by_slice = views.transpose(0, 1)
        images = by_slice.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        features = self.blocks(self.stem(images).unflatten(0, by_slice.shape[:2]))
        pooled = self.mix(features.flatten(0, 1)).mean((ROWS, COLUMNS))
        levels: Tensor = self.head(pooled).float().view(*by_slice.shape[:2], len(ENDS), len(PHASES))
        return LEVEL_UNIT_MM * levels.transpose(0, 1)


def cavity_centre_mm(masks: Array, pixel_mm: tuple[float, float]) -> Array:
    """(row, column) of the middle of the LV cavity in (slice, row, column) masks, which must hold some."""
    slices_with_cavity = (masks == Label.LV.value).sum(0)
    rows, columns = slices_with_cavity.sum(1), slices_with_cavity.sum(0)
    middle = [np.average(np.arange(len(weights)), weights=weights) for weights in (rows, columns)]
    return np.multiply(middle, pixel_mm)


def end_view(heart: Heart) -> Tensor:
    """(slice, phase, row, column) around the LV: the first slices of `heart`, inner to outer."""
    trio, (ed, _) = heart.outer_trio, heart.phases
    row_mm, column_mm = cavity_centre_mm(heart.masks[trio, ed], heart.pixel_mm).tolist()
    window = Window((row_mm, column_mm), (SIDE, SIDE), PIXEL_MM)
    sample = Sampler(heart.pixels.shape[2:], heart.pixel_mm, window, torch.device("cpu"))
    return standardise(sample(heart.pixels[trio, heart.phases]), (ROWS, COLUMNS))


def seen_levels_mm(detector: BatchRunner, view: Tensor, end: End) -> Array:
    """(slice, phase), the mean over the view either way up."""
    levels_mm = detector(torch.stack([view, view.flip(ROWS, COLUMNS)])).mean(0)
    return np.asarray(levels_mm[:, ENDS.index(end)].double())
