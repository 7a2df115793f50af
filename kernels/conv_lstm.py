"""The dense ConvLSTM of Xia et al. (Medical Image Analysis 2022, sections 2.1 and 2.2), made small."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cohort.kernels.augment import random_poses
from cohort.kernels.heart import Heart
from cohort.kernels.training import Learner, Optimiser, reduced_precision
from cohort.kernels.window import Window, standardise

SIDE, PIXEL_MM = 48, 3.0
PLANES = 8  # Image and three labels, at ED and at ES.
STEM, GROWTH = 12, 8
STEPS, BATCH_SIZE, PEAK_RATE = 400, 32, 4e-3
LENGTH_UNIT_MM = 20.0


def end_view(heart: Heart) -> Tensor:
    """(3 slices, PLANES, row, column): the first slices of `heart`, inner to outer."""
    window = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
    planes, _ = heart.outermost(heart.phases, window, torch.device("cpu"))
    planes[:, :, 0] = standardise(planes[:, :, 0], (0, 2, 3))
    return planes.transpose(0, 1).flatten(1, 2)


class ConvLSTM(nn.Module):
    """Runs along the slices of (slice, n, channel, row, column). Peepholes are one weight a channel."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.from_input = nn.Conv2d(inputs, 4 * GROWTH, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4 * GROWTH)
        self.from_state = nn.Conv2d(GROWTH, 4 * GROWTH, 3, padding=1, bias=False)
        self.peepholes = nn.Parameter(torch.zeros(3 * GROWTH))

    def forward(self, slices: Tensor) -> Tensor:
        driven = self.norm(self.from_input(slices.flatten(0, 1))).unflatten(0, slices.shape[:2])
        peep_in, peep_forget, peep_out = self.peepholes.to(driven.dtype).view(3, GROWTH, 1, 1)
        cell, states = torch.zeros_like(driven[0, :, :GROWTH]), list[Tensor]()
        for gates in driven:
            enter, forget, new, out = (gates + self.from_state(states[-1]) if states else gates).chunk(4, 1)
            out = (out + peep_out * cell).sigmoid()
            cell = (forget + peep_forget * cell).sigmoid() * cell + (
                enter + peep_in * cell
            ).sigmoid() * new.tanh()
            states.append(out * cell.tanh())
        return torch.stack(states)


class DenseConvLSTM(nn.Module):
    """(n, 3, PLANES, row, column) to (n, 2): the logit that a slice is missing, and the length missing."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(PLANES, STEM, 4, 2, 1)
        self.layers = nn.ModuleList(ConvLSTM(STEM + GROWTH * index) for index in range(6))
        width = STEM + 6 * GROWTH
        self.mix = nn.Sequential(nn.Conv2d(3 * width, 48, 1), nn.BatchNorm2d(48), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, views: Tensor) -> Tensor:
        shape = (3, len(views))
        features = self.stem(views.transpose(0, 1).flatten(0, 1)).unflatten(0, shape)
        for index, layer in enumerate(self.layers):
            if index in (2, 4):
                features = functional.max_pool2d(features.flatten(0, 1), 2).unflatten(0, shape)
            features = torch.cat([features, layer(features)], 2)
        mixed = self.mix(features.transpose(0, 1).flatten(1, 2))
        logits: Tensor = self.head(torch.cat([mixed.mean((2, 3)), mixed.amax((2, 3))], 1))
        return logits.float()


class DetectorTrainer(Learner):
    def __init__(
        self, views: Sequence[Tensor], missing_mm: Sequence[float], steps: int, device: torch.device
    ) -> None:
        torch.manual_seed(0)
        self.network, self.device = DenseConvLSTM().to(device), device
        super().__init__(steps, [Optimiser(self.network, PEAK_RATE)])
        self.views, self.missing_mm = (
            torch.stack(list(views)).to(device),
            torch.tensor(missing_mm, device=device),
        )
        weights = 1 / (1 + np.array(missing_mm) / 10)  # None against one is the hard case.
        self.chances = weights / weights.sum()

    def learn(self, rng: np.random.Generator) -> Tensor:
        picks = torch.from_numpy(rng.choice(len(self.views), BATCH_SIZE, p=self.chances))
        views, missing_mm = self.views[picks].flatten(1, 2), self.missing_mm[picks]
        poses = random_poses(BATCH_SIZE, SIDE, PIXEL_MM, 8, views, off_heart_chance=0, zoom=0.5)
        views = functional.grid_sample(views, poses / (SIDE * PIXEL_MM / 2), align_corners=False)
        with reduced_precision(self.device):
            logit, length = self.network(views.unflatten(1, (3, PLANES))).unbind(1)
        loss = functional.binary_cross_entropy_with_logits(logit, (missing_mm > 0).float())
        loss = loss + 2 * functional.smooth_l1_loss(length, missing_mm / LENGTH_UNIT_MM, beta=0.3)
        loss.backward()
        return loss
