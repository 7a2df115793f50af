"""Training a U-Net on labelled slices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array, Label
from cohort.training.batches import Batch, TeachingStack, Views, random_batch
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.targets import Targets

PEAK_RATE = 4e-3
MOST_PARTIAL_SHARE = 0.3
END_SLICE_WEIGHT, NEAR_VALVE_MM = 1.8, 11.0


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how a network is trained, but for the data."""

    design: Design
    views: Views
    loss: Callable[[Tensor, Batch], Tensor]
    steps: int
    peak_rate: float = PEAK_RATE
    batch_size: int = 16


def slice_weights(targets: Targets) -> Array:
    """How often to draw each slice. Most of the volume error is at the ventricle's ends."""
    stack = targets.stack
    has_lv = np.pad((stack.masks == Label.LV).any((1, 2)), 1)
    is_at_end = ~(has_lv[:-2] & has_lv[1:-1] & has_lv[2:])
    is_near_valve = (np.abs(targets.depth_bounds_mm[..., 0]) < NEAR_VALVE_MM).any(1)
    return np.where(is_at_end | is_near_valve, END_SLICE_WEIGHT, 1.0) * min(1.0, stack.slice_spacing_mm / 8)


def slice_chances(targets: Sequence[Targets]) -> Array:
    """However many stacks have partial labels, the full ones are most of what is seen."""
    weights = np.concatenate([slice_weights(each) for each in targets])
    is_partial = np.concatenate(
        [np.full(len(each.trust), each.by_teacher or not each.stack.drawn.all()) for each in targets]
    )
    if is_partial.any() and not is_partial.all():
        odds = weights[is_partial].sum() / weights[~is_partial].sum()
        weights[is_partial] *= min(1, MOST_PARTIAL_SHARE / (1 - MOST_PARTIAL_SHARE) / odds)
    return np.asarray(weights / weights.sum())


class Trainer(Learner):
    """Trains a U-Net, from nothing or from `start`."""

    def __init__(
        self, recipe: Recipe, targets: Sequence[Targets], device: torch.device, start: Weights | None = None
    ) -> None:
        torch.manual_seed(0)
        self.recipe, self.network = recipe, UNet(recipe.design).to(device)
        if start:
            self.network.load_state_dict(start.tensors)
        super().__init__(recipe.steps, [Optimiser(self.network, recipe.peak_rate)])
        stacks = [TeachingStack(each, recipe.design.pixel_mm, device) for each in targets]
        self.slices = [(stack, index) for stack in stacks for index in range(len(stack.images))]
        self.chances = slice_chances(targets)

    def learn(self, rng: np.random.Generator) -> Tensor:
        picks = [self.slices[i] for i in rng.choice(len(self.slices), self.recipe.batch_size, p=self.chances)]
        images, batch = random_batch(picks, self.recipe.views, self.recipe.design.pixel_mm, rng)
        with reduced_precision(images.device):
            scores = self.network(images.contiguous(memory_format=torch.channels_last))
        loss = self.recipe.loss(scores.float().contiguous(), batch)
        loss.backward()
        return loss
