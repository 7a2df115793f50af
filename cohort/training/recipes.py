"""How the shipped locator and segmenter are trained."""

from dataclasses import replace

from cohort.kernels.networks.unet import Design
from cohort.kernels.segmentation.outputs import OUTPUTS
from cohort.kernels.values import Label
from cohort.training.batches import Views
from cohort.training.losses import locator_loss, segmenter_loss
from cohort.training.unet_trainer import Recipe


def for_tuning(recipe: Recipe) -> Recipe:
    return replace(recipe, steps=3000, peak_rate=5e-4, batch_size=16)


LOCATOR = Recipe(
    (Design(widths=(16, 32, 48, 64), outputs=len(Label) + 1, pixel_mm=4.0),),
    Views(sides=(64, 80, 96), shift_mm=60, either_way_up=True),
    locator_loss,
    steps=12_000,
)

FAST = Design(widths=(32, 64, 96, 128), outputs=OUTPUTS, pixel_mm=1.5)
FINE = replace(FAST, pixel_mm=1.125)
WIDE = replace(FINE, widths=(96, 192, 256, 384))
CLOSE_VIEWS = Views(
    sides=(128, 128, 144, 160), shift_mm=12, either_way_up=False, restyled_share=0.7, artefact_share=0.12
)

# The segmenter's three stages. The first network learns from full labels alone, and fills in the partial ones.
# The teacher, too wide to run on a cohort, learns from all. The two networks that ship learn from the teacher.
FIRST = Recipe(
    (FAST,), Views(sides=(96, 96, 112, 128), shift_mm=12, either_way_up=False), segmenter_loss, 28_000
)
TEACHER = Recipe((WIDE,), CLOSE_VIEWS, segmenter_loss, steps=12_000, peak_rate=3e-3, batch_size=64)
STUDENTS = Recipe((FAST, FINE), CLOSE_VIEWS, segmenter_loss, steps=12_000, peak_rate=3e-3, batch_size=128)
