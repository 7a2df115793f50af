"""`cohort train locator` and `cohort train segmenter`, from nothing or from `start`."""

from cohort.kernels.recipes import FAST, FINE, LOCATOR, ROUGH, for_tuning
from cohort.kernels.weights import Weights
from cohort.learning.workshop import Workshop


def train_locator(workshop: Workshop, start: Weights | None) -> Weights:
    if start:
        return workshop.unet("locator-tuned", for_tuning(LOCATOR), workshop.stacks, start)
    return workshop.unet("locator", LOCATOR, workshop.stacks)


def train_segmenter(workshop: Workshop, start: Weights | None) -> Weights:
    stacks = workshop.stacks
    if start:
        fast = workshop.unet("fast-tuned", for_tuning(FAST), stacks, start.part("fast"))
        fine = workshop.unet("fine-tuned", for_tuning(FINE), stacks, start.part("fine"))
    else:
        fast = workshop.unet("fast", FAST, stacks, workshop.unet("rough", ROUGH, stacks))
        fine = workshop.unet("fine", FINE, stacks, fast)
    return Weights.of_parts(fast=fast, fine=fine)
