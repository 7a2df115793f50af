"""`cohort train locator` and `cohort train segmenter`, from nothing or from `start`."""

from dataclasses import replace

import torch

from cohort.kernels.networks.runtime import fastest_precision
from cohort.kernels.networks.unet import PIXELS_PER_CELL
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.storage.errors import UsageError
from cohort.training.recipes import FAST, FINE, FIRST, LOCATOR, for_tuning
from cohort.training.self_training import with_teacher
from cohort.training.targets import Targets, as_labelled, carried_past_valves
from cohort.training.training_run import TrainingRun


def train_locator(training: TrainingRun, start: Weights | None) -> Weights:
    targets = [as_labelled(stack) for stack in training.stacks]
    if start:
        return training.unet("locator-tuned", for_tuning(LOCATOR), targets, start)
    return training.unet("locator", LOCATOR, targets)


def train_segmenter(training: TrainingRun, start: Weights | None) -> Weights:
    targets = [as_labelled(stack) for stack in training.stacks if stack.drawn.all()]
    if start:
        suffix, fast_recipe, fine_recipe = "-tuned", for_tuning(FAST), for_tuning(FINE)
    elif all(each.stack.subject.startswith("phantom") for each in targets):
        raise UsageError("no subject has all three structures drawn: add some, or use --fine-tune")
    else:
        suffix, fast_recipe, fine_recipe = "", FAST, FINE
        first = training.unet("first", FIRST, targets)
        start = Weights.of_parts(fast=first, fine=first)
    targets += partial_targets(training, start)
    carried = [carried_past_valves(each) for each in targets]
    return Weights.of_parts(
        fast=training.unet(f"fast{suffix}", fast_recipe, carried, with_depths(start.part("fast"))),
        fine=training.unet(f"fine{suffix}", fine_recipe, targets, start.part("fine")),
    )


def partial_targets(training: TrainingRun, teacher: Weights) -> list[Targets]:
    segmenter = Segmenter.from_weights(teacher, training.device, fastest_precision(training.device))
    return with_teacher([stack for stack in training.stacks if not stack.drawn.all()], segmenter)


def with_depths(network: Weights) -> Weights:
    """With outputs for the depths below the valves, should it lack them. They start at 0."""
    tensors = dict(network.tensors)
    for name in ("head.weight", "head.bias"):
        lacking = PIXELS_PER_CELL * FAST.design.outputs - len(tensors[name])
        tensors[name] = torch.cat([tensors[name], torch.zeros_like(tensors[name][:lacking])])
    return replace(network, tensors=tensors)
