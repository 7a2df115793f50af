"""What the U-Nets are scored by in training."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cohort.kernels.segmentation.outputs import DEEPEST_MM, DEPTH_UNIT_MM, depth_spread_mm, pooled
from cohort.kernels.values import Label
from cohort.training.batches import Batch
from cohort.training.targets import UNKNOWN_MM

DEPTH_WEIGHT = 0.1
DISAGREEMENT_WEIGHT = 0.1
LEAST_FOOTPRINT_PIXELS = 30


def overlap_loss(scores: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy plus Dice loss. A structure that nobody drew counts as background on that slice."""
    chances = scores[:, : len(Label)].softmax(1)
    heart = chances[:, 1:] * batch.drawn[:, 1:, None, None]
    rest = 1 - heart.sum(1, keepdim=True)
    log_chances = (torch.cat([rest, heart], 1).clamp(min=0) + 1e-6).log()
    entropy = -(batch.shares * batch.trust * log_chances).sum(1).mean()
    truth, trusted, pixels = batch.shares[:, 1:], heart * batch.trust, (0, 2, 3)
    sizes = (trusted * heart).sum(pixels) + (batch.trust * truth.square()).sum(pixels)
    dice = (2 * (trusted * truth).sum(pixels) + 1) / (sizes + 1)
    return 2 * entropy + 1 - dice.mean()


def depth_loss(scores: Tensor, batch: Batch) -> Tensor:
    """How unlikely it is, by each slice's estimate, that its depth lies within the labels' bounds."""
    maps = scores[:, len(Label) :]
    depth = pooled(maps, batch.footprints)
    least_mm, greatest_mm = batch.depth_bounds_mm.unbind(-1)
    least_mm = least_mm.clamp(max=DEEPEST_MM)
    greatest_mm = torch.where(greatest_mm > DEEPEST_MM, UNKNOWN_MM, greatest_mm)
    spread_mm = depth_spread_mm(torch.minimum(least_mm.abs(), greatest_mm.abs()).clamp(max=DEEPEST_MM))
    # The logistic's mass between two bounds is the product of these two terms and a constant.
    misses = torch.stack([least_mm - DEPTH_UNIT_MM * depth, DEPTH_UNIT_MM * depth - greatest_mm]) / spread_mm
    surprise = softplus(misses).sum(0)
    # Pixels that agree give the same depth however the footprint is drawn.
    disagreement = pooled((maps - depth[..., None, None]).square(), batch.footprints)
    is_in_view = batch.footprints.sum((2, 3)) > LEAST_FOOTPRINT_PIXELS
    return ((surprise + DISAGREEMENT_WEIGHT * disagreement) * is_in_view).mean()


def segmenter_loss(scores: Tensor, batch: Batch) -> Tensor:
    return overlap_loss(scores, batch) + DEPTH_WEIGHT * depth_loss(scores, batch)


def locator_loss(scores: Tensor, batch: Batch) -> Tensor:
    """Besides the labels, each heart pixel tells how far from base to apex it lies."""
    place, heart = scores[:, len(Label)], 1 - batch.shares[:, Label.BACKGROUND]
    error = (place - batch.place[:, None, None]).square()
    return overlap_loss(scores, batch) + (error * heart).sum() / (heart.sum() + 1)
