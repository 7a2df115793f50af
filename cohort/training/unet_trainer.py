"""Training U-Nets on labelled slices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array, Label
from cohort.training.batches import Batch, TeachingStack, Views, random_batch
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.losses import taught
from cohort.training.targets import Targets

PEAK_RATE = 4e-3
MOST_PARTIAL_SHARE = 0.36
END_SLICE_WEIGHT, NEAR_VALVE_MM = 1.6, 11.0


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how networks are trained, but for the data. They all see the same batches."""

    designs: tuple[Design, ...]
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


def scores_of(network: UNet, images: Tensor, pixel_mm: float) -> Tensor:
    """On the images' pixels. A network that was made for others sees the images resized, as in a run."""
    side, design = images.shape[-1], network.design
    own_side = round(side * pixel_mm / design.pixel_mm / design.stride) * design.stride
    if own_side != side:
        images = functional.interpolate(images, own_side, mode="bilinear")
    with reduced_precision(images.device):
        scores: Tensor = network(images.contiguous(memory_format=torch.channels_last))
    scores = scores.to(torch.float32, memory_format=torch.contiguous_format)
    return scores if own_side == side else functional.interpolate(scores, side, mode="bilinear")


class Trainer(Learner):
    """Trains a recipe's U-Nets, from nothing or from one of `starts` each.

    A `teacher` sees each crop as it was scanned, and the networks learn to say the same of it restyled and spoilt.
    """

    def __init__(
        self,
        recipe: Recipe,
        targets: Sequence[Targets],
        device: torch.device,
        starts: Sequence[Weights] = (),
        teacher: Weights | None = None,
    ) -> None:
        torch.manual_seed(0)
        self.recipe, self.pixel_mm = recipe, min(design.pixel_mm for design in recipe.designs)
        networks = [start.unet() for start in starts] or [UNet(design) for design in recipe.designs]
        self.networks = [network.to(device) for network in networks]
        self.teacher = teacher.unet().eval().to(device) if teacher else None
        super().__init__(recipe.steps, [Optimiser(network, recipe.peak_rate) for network in self.networks])
        stacks = [TeachingStack(each, self.pixel_mm, device) for each in targets]
        self.slices = [(stack, index) for stack in stacks for index in range(len(stack.images))]
        self.chances = slice_chances(targets)

    def learn(self, rng: np.random.Generator) -> Tensor:
        picks = [self.slices[i] for i in rng.choice(len(self.slices), self.recipe.batch_size, p=self.chances)]
        images, as_scanned, batch = random_batch(picks, self.recipe.views, self.pixel_mm, rng)
        if self.teacher:
            with torch.no_grad():
                batch = taught(batch, scores_of(self.teacher, as_scanned, self.pixel_mm))
        losses = [self.recipe.loss(scores_of(each, images, self.pixel_mm), batch) for each in self.networks]
        loss = torch.stack(losses).sum()
        loss.backward()
        return loss
