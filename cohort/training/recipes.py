"""How the shipped locator and segmenter are trained."""

from dataclasses import replace

from torch import Tensor

from cohort.kernels.networks.unet import Design
from cohort.kernels.values import Label
from cohort.training.augmentation import Batch, Views
from cohort.training.unet_trainer import Recipe, overlap_loss


def locator_loss(scores: Tensor, batch: Batch) -> Tensor:
    """Besides the labels, each heart pixel tells how far from base to apex it lies."""
    depth, heart = scores[:, len(Label)], 1 - batch.shares[:, Label.BACKGROUND]
    error = (depth - batch.depth[:, None, None]).square()
    return overlap_loss(scores, batch) + (error * heart).sum() / (heart.sum() + 1)


def for_tuning(recipe: Recipe) -> Recipe:
    return replace(recipe, steps=3000, peak_rate=5e-4)


LOCATOR = Recipe(
    Design(widths=(16, 32, 48, 64), outputs=len(Label) + 1, pixel_mm=4.0),
    Views(sides=(64, 80, 96), shift_mm=60, either_way_up=True),
    locator_loss,
    steps=12_000,
)
# The segmenter's three stages. Each starts from the one before; the last two give its two networks.
ROUGH = Recipe(
    Design(widths=(32, 64, 96, 128), outputs=len(Label), pixel_mm=1.5),
    Views(sides=(96, 96, 112, 128), shift_mm=12, either_way_up=False),
    overlap_loss,
    steps=28_000,
)
FAST = for_tuning(replace(ROUGH, views=replace(ROUGH.views, restyled_share=0.6, atrial_share=0.1)))
FINE = Recipe(
    replace(FAST.design, pixel_mm=1.125),
    replace(FAST.views, sides=(112, 128, 128, 144)),
    overlap_loss,
    steps=16_000,
    peak_rate=2e-3,
)
