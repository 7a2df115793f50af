"""The optimiser and the training loop that all networks share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cohort.kernels.networks.runtime import has_bfloat16

WARM_UP_SHARE = 0.02
WEIGHT_DECAY = 0.05


def reduced_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device))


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
