"""The dense ConvLSTM of Xia et al. (Medical Image Analysis 2022, sections 2.1 and 2.2), made small."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohort.kernels.completion.end_view import PLANES

STEM, GROWTH = 12, 8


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
