"""Training a U-Net on labelled slices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array, Label, LabelledStack
from cohort.training.augmentation import Batch, Source, Views, random_batch
from cohort.training.learner import Learner, Optimiser, reduced_precision

PEAK_RATE = 4e-3
PARTLY_DRAWN_WEIGHT = 0.5
END_SLICE_WEIGHT = 2.0


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how a network is trained, but for the data."""

    design: Design
    views: Views
    loss: Callable[[Tensor, Batch], Tensor]
    steps: int
    peak_rate: float = PEAK_RATE
    batch_size: int = 16


def overlap_loss(scores: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy plus Dice loss. A structure that nobody drew counts as background on that slice."""
    chances = scores[:, : len(Label)].softmax(1)
    heart = chances[:, 1:] * batch.drawn[:, 1:, None, None]
    rest = (chances * ~batch.drawn[:, :, None, None]).sum(1, keepdim=True) + chances[:, :1]
    entropy = -(batch.shares * (torch.cat([rest, heart], 1) + 1e-7).log()).sum(1).mean()
    truth, pixels = batch.shares[:, 1:], (0, 2, 3)
    dice = (2 * (heart * truth).sum(pixels) + 1) / ((heart.square() + truth.square()).sum(pixels) + 1)
    return 2 * entropy + 1 - dice.mean()


def slice_weights(stack: LabelledStack) -> Array:
    """How often to draw each slice. Most of the volume error is at the ventricle's ends."""
    if not stack.drawn.all():
        return np.full(len(stack.masks), PARTLY_DRAWN_WEIGHT)
    has_both = np.pad([{Label.LV, Label.RV} <= set(np.unique(mask)) for mask in stack.masks], 1)
    is_inner = has_both[:-2] & has_both[1:-1] & has_both[2:]
    return np.where(is_inner, 1.0, END_SLICE_WEIGHT) * min(1.0, stack.slice_spacing_mm / 8)


def is_past_base(stack: LabelledStack) -> Array:
    return np.asarray(~np.logical_or.accumulate((stack.masks == Label.LV).any((1, 2))) & stack.drawn.all())


def slice_chances(stacks: Sequence[LabelledStack], atrial_share: float) -> Array:
    weights, is_atrial = (np.concatenate(list(map(each, stacks))) for each in (slice_weights, is_past_base))
    if is_atrial.any():
        odds = weights[is_atrial].sum() / weights[~is_atrial].sum()
        weights[is_atrial] *= max(1, atrial_share / (1 - atrial_share) / odds)
    return np.asarray(weights / weights.sum())


class Trainer(Learner):
    """Trains a U-Net, from nothing or from `start`."""

    def __init__(
        self,
        recipe: Recipe,
        stacks: Sequence[LabelledStack],
        device: torch.device,
        start: Weights | None = None,
    ) -> None:
        torch.manual_seed(0)
        self.recipe, self.device, self.network = recipe, device, UNet(recipe.design).to(device)
        if start:
            self.network.load_state_dict(start.tensors)
        super().__init__(recipe.steps, [Optimiser(self.network, recipe.peak_rate)])
        sources = [Source(stack, self.network.design.pixel_mm, device) for stack in stacks]
        self.slices = [(source, index) for source in sources for index in range(len(source.images))]
        self.chances = slice_chances(stacks, recipe.views.atrial_share)

    def learn(self, rng: np.random.Generator) -> Tensor:
        picks = [self.slices[i] for i in rng.choice(len(self.slices), self.recipe.batch_size, p=self.chances)]
        batch = random_batch(picks, self.recipe.views, self.network.design.pixel_mm, rng)
        with reduced_precision(self.device):
            scores = self.network(batch.images.contiguous(memory_format=torch.channels_last))
        loss = self.recipe.loss(scores.float().contiguous(), batch)
        loss.backward()
        return loss
