"""How the shipped locator and segmenter are trained."""

from dataclasses import replace

from cohort.kernels.networks.unet import Design
from cohort.kernels.segmentation.outputs import OUTPUTS
from cohort.kernels.values import Label
from cohort.training.batches import Views
from cohort.training.losses import locator_loss, overlap_loss, segmenter_loss
from cohort.training.unet_trainer import Recipe


def for_tuning(recipe: Recipe) -> Recipe:
    return replace(recipe, steps=3000, peak_rate=5e-4)


LOCATOR = Recipe(
    Design(widths=(16, 32, 48, 64), outputs=len(Label) + 1, pixel_mm=4.0),
    Views(sides=(64, 80, 96), shift_mm=60, either_way_up=True),
    locator_loss,
    steps=12_000,
)

# The first network learns from full labels alone, and fills in the partial ones. The two that ship start from it.
FIRST = Recipe(
    Design(widths=(32, 64, 96, 128), outputs=len(Label), pixel_mm=1.5),
    Views(sides=(96, 96, 112, 128), shift_mm=12, either_way_up=False),
    overlap_loss,
    steps=28_000,
)
GENTLE_VIEWS = replace(FIRST.views, restyled_share=0.65, artefact_share=0.1)
FAST = Recipe(
    replace(FIRST.design, outputs=OUTPUTS),
    replace(GENTLE_VIEWS, sides=(96, 96, 96, 112)),
    segmenter_loss,
    steps=14_000,
    peak_rate=1.5e-3,
)
FINE = Recipe(
    replace(FIRST.design, pixel_mm=1.125),
    replace(GENTLE_VIEWS, sides=(112, 128, 128, 144)),
    overlap_loss,
    steps=16_000,
    peak_rate=1.5e-3,
)
