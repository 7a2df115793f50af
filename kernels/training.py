"""The training loop that the networks share, and its use for the U-Nets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cohort.kernels.augment import Batch, Source, Views, random_batch
from cohort.kernels.runtime import fastest_precision
from cohort.kernels.unet import Design, UNet
from cohort.kernels.values import Array, Label, LabelledStack
from cohort.kernels.weights import Weights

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


def reduced_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, fastest_precision(device) != "float32")


class Optimiser:
    """Muon for a network's inner 2D convolutions, and AdamW for its other parameters."""

    def __init__(self, network: nn.Module, peak_rate: float) -> None:
        self.network, self.peak_rate = network, peak_rate
        parameters = list(network.parameters())
        self.inner = [parameter for parameter in parameters[1:-2] if parameter.ndim == 4]
        for parameter in (parameter for parameter in parameters if parameter.ndim == 4):
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        # Muon takes matrices only, so it gets flat views of the weights.
        self.flat = [parameter.detach().movedim(1, -1).view(len(parameter), -1) for parameter in self.inner]
        others = [parameter for parameter in parameters if all(parameter is not p for p in self.inner)]
        self.parts = [
            torch.optim.Muon(self.flat, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, weight_decay=0.0, fused=True),
        ]

    def step(self, progress: float) -> None:
        for flat, parameter in zip(self.flat, self.inner, strict=True):
            assert parameter.grad is not None
            flat.grad = parameter.grad.movedim(1, -1).reshape(flat.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.peak_rate * min(progress / WARM_UP_SHARE, 1 - progress)
            part.step()
        self.network.zero_grad()


class Learner(ABC):
    """Trains a step at a time. Each step seeds itself, so a resumed run equals an unbroken one."""

    def __init__(self, steps: int, optimisers: Sequence[Optimiser]) -> None:
        self.steps, self.steps_done, self.optimisers = steps, 0, optimisers

    @abstractmethod
    def learn(self, rng: np.random.Generator) -> Tensor:
        """Draw a batch, leave its gradients in the networks and return its loss."""

    def step(self) -> float:
        torch.manual_seed(self.steps_done)
        loss = self.learn(np.random.default_rng(self.steps_done))
        for optimiser in self.optimisers:
            optimiser.step((self.steps_done + 0.5) / self.steps)
        self.steps_done += 1
        return loss.item()

    def stateful(self) -> list[Any]:
        return [each for optimiser in self.optimisers for each in (optimiser.network, *optimiser.parts)]

    def state(self) -> dict[str, Any]:
        return {"steps_done": self.steps_done, "parts": [each.state_dict() for each in self.stateful()]}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        for each, saved in zip(self.stateful(), state["parts"], strict=True):
            each.load_state_dict(saved)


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
