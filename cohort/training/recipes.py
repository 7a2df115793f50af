"""How the shipped locator and segmenter are trained."""

from dataclasses import replace

from cohort.kernels.networks.unet import Design
from cohort.kernels.segmentation.outputs import OUTPUTS
from cohort.kernels.values import Label
from cohort.training.augmentation import Views
from cohort.training.losses import locator_loss, segmenter_loss
from cohort.training.unet_trainer import Recipe


def for_tuning(recipe: Recipe) -> Recipe:
    return replace(recipe, steps=3000, peak_rate=5e-4)


LOCATOR = Recipe(
    Design(widths=(16, 32, 48, 64), outputs=len(Label) + 1, pixel_mm=4.0),
    Views(sides=(64, 80, 96), shift_mm=60, either_way_up=True),
    locator_loss,
    steps=12_000,
)
# The segmenter's three stages. The teacher learns from full labels alone, and fills in the partial ones for
# the two networks that ship. Each stage starts from the one before.
TEACHER = Recipe(
    Design(widths=(32, 64, 96, 128), outputs=OUTPUTS, pixel_mm=1.5),
    Views(sides=(96, 96, 112, 128), shift_mm=12, either_way_up=False),
    segmenter_loss,
    steps=28_000,
)
FAST = Recipe(
    TEACHER.design,
    Views(sides=(96, 96, 112), shift_mm=12, either_way_up=False, restyled_share=0.65, artefact_chance=0.12),
    segmenter_loss,
    steps=12_000,
    peak_rate=1.5e-3,
)
FINE = replace(
    FAST, design=replace(FAST.design, pixel_mm=1.125), views=replace(FAST.views, sides=(112, 128, 128, 144))
)
