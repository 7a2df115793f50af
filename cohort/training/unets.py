"""`cohort train locator` and `cohort train segmenter`, from nothing or from `start`."""

from cohort.kernels.networks.weights import Weights
from cohort.training.recipes import FAST, FINE, LOCATOR, ROUGH, for_tuning
from cohort.training.training_run import TrainingRun


def train_locator(training: TrainingRun, start: Weights | None) -> Weights:
    if start:
        return training.unet("locator-tuned", for_tuning(LOCATOR), training.stacks, start)
    return training.unet("locator", LOCATOR, training.stacks)


def train_segmenter(training: TrainingRun, start: Weights | None) -> Weights:
    stacks = training.stacks
    if start:
        fast = training.unet("fast-tuned", for_tuning(FAST), stacks, start.part("fast"))
        fine = training.unet("fine-tuned", for_tuning(FINE), stacks, start.part("fine"))
    else:
        fast = training.unet("fast", FAST, stacks, training.unet("rough", ROUGH, stacks))
        fine = training.unet("fine", FINE, stacks, fast)
    return Weights.of_parts(fast=fast, fine=fine)
