"""`cohort train locator` and `cohort train segmenter`, from nothing or from `start`."""

from dataclasses import replace

import torch

from cohort.kernels.networks.runtime import fastest_precision
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.storage.errors import UsageError
from cohort.training.recipes import FAST, FIRST, LOCATOR, STUDENTS, TEACHER, for_tuning
from cohort.training.self_training import with_teacher
from cohort.training.targets import Targets, as_labelled, carried_past_valves
from cohort.training.training_run import TrainingRun


def train_locator(training: TrainingRun, start: Weights | None) -> Weights:
    targets = [as_labelled(stack) for stack in training.stacks]
    if start:
        return training.unets("locator-tuned", for_tuning(LOCATOR), targets, [start])[0]
    return training.unets("locator", LOCATOR, targets)[0]


def train_segmenter(training: TrainingRun, start: Weights | None) -> Weights:
    full = [carried_past_valves(as_labelled(stack)) for stack in training.stacks if stack.drawn.all()]
    if start:
        targets = full + partial_targets(training, start)
        starts = [with_depths(start.part("fast")), with_depths(start.part("fine"))]
        fast, fine = training.unets("segmenter-tuned", for_tuning(STUDENTS), targets, starts)
        return Weights.of_parts(fast=fast, fine=fine)
    if all(each.stack.subject.startswith("phantom") for each in full):
        raise UsageError("no subject has all three structures drawn: add some, or use --fine-tune")
    (first,) = training.unets("first", FIRST, full)
    partial = partial_targets(training, Weights.of_parts(fast=first, fine=first))
    (teacher,) = training.unets("teacher", TEACHER, full + partial)
    # The teacher draws these stacks better than the first network did.
    left_to_teacher = [replace(each, trust=0 * each.trust) for each in partial]
    fast, fine = training.unets("students", STUDENTS, full + left_to_teacher, teacher=teacher)
    return Weights.of_parts(fast=fast, fine=fine)


def partial_targets(training: TrainingRun, teacher: Weights) -> list[Targets]:
    segmenter = Segmenter.from_weights(teacher, training.device, fastest_precision(training.device))
    partial = [stack for stack in training.stacks if not stack.drawn.all()]
    return [carried_past_valves(targets) for targets in with_teacher(partial, segmenter)]


def with_depths(network: Weights) -> Weights:
    """With outputs for the depths below the valves, should it lack them."""
    tensors = dict(network.tensors)
    for name in ("head.weight", "head.bias"):
        lacking = 4 * FAST.outputs - len(tensors[name])
        tensors[name] = torch.cat([tensors[name], torch.zeros_like(tensors[name][:lacking])])
    return replace(
        network, tensors=tensors, about={"design": network.about["design"] | {"outputs": FAST.outputs}}
    )
