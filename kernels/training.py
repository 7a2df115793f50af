"""The training loop that the locator and the segmenter share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.augment import Batch, Source, Views, random_batch
from cohort.kernels.runtime import fastest_precision
from cohort.kernels.unet import Design, UNet
from cohort.kernels.values import Array, Label, LabelledStack

PEAK_RATE = 4e-3
WARM_UP_SHARE = 0.02
WEIGHT_DECAY = 0.05
PARTLY_DRAWN_WEIGHT = 0.5
END_SLICE_WEIGHT = 2.0


@dataclass(frozen=True)
class Recipe:
    """Everything that decides how a network is trained, but for the data."""

    design: Design
    views: Views
    loss: Callable[[Tensor, Batch], Tensor]
    steps: int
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


class Trainer:
    """Trains a step at a time. Each step seeds itself, so a resumed run equals an unbroken one."""

    def __init__(self, recipe: Recipe, stacks: Sequence[LabelledStack], device: torch.device) -> None:
        torch.manual_seed(0)
        self.recipe, self.device, self.steps_done = recipe, device, 0
        self.network = UNet(recipe.design).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        sources = [Source(stack, recipe.design.pixel_mm, device) for stack in stacks]
        self.slices = [(source, index) for source in sources for index in range(len(source.images))]
        weights = np.concatenate([slice_weights(stack) for stack in stacks])
        self.chances = weights / weights.sum()
        # Muon takes matrices only, so it gets flat views of the inner convolutions' weights.
        parameters = list(self.network.parameters())
        self.inner = [parameter for parameter in parameters[1:-2] if parameter.ndim == 4]
        self.flat = [parameter.detach().movedim(1, -1).view(len(parameter), -1) for parameter in self.inner]
        others = [parameter for parameter in parameters if all(parameter is not p for p in self.inner)]
        self.optimisers = [
            torch.optim.Muon(self.flat, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, weight_decay=0.0, fused=True),
        ]

    def step(self) -> float:
        """Learn from one batch and return its loss."""
        rng = np.random.default_rng(self.steps_done)
        torch.manual_seed(self.steps_done)
        picks = rng.choice(len(self.slices), self.recipe.batch_size, p=self.chances)
        batch = random_batch(
            [self.slices[i] for i in picks], self.recipe.views, self.recipe.design.pixel_mm, rng
        )
        with torch.autocast(self.device.type, torch.bfloat16, fastest_precision(self.device) != "float32"):
            scores = self.network(batch.images.contiguous(memory_format=torch.channels_last))
        loss = self.recipe.loss(scores.float().contiguous(), batch)
        self.network.zero_grad()
        loss.backward()
        for flat, parameter in zip(self.flat, self.inner, strict=True):
            assert parameter.grad is not None
            flat.grad = parameter.grad.movedim(1, -1).reshape(flat.shape)
        progress = (self.steps_done + 0.5) / self.recipe.steps
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = PEAK_RATE * min(progress / WARM_UP_SHARE, 1 - progress)
            optimiser.step()
        self.steps_done += 1
        return loss.item()

    def state(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
