"""The dense ConvLSTM of Xia et al. (Medical Image Analysis 2022, sections 2.1 and 2.2), made small."""

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCKS, LAYERS_PER_BLOCK = 3, 2


class ConvLSTM(nn.Module):
    """Runs along the slices of (slice, n, channel, row, column). Peepholes are one weight a channel."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.from_input = nn.Conv2d(inputs, 4 * width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4 * width)
        self.from_state = nn.Conv2d(width, 4 * width, 3, padding=1, bias=False)
        self.peepholes = nn.Parameter(torch.zeros(3 * width))

    def forward(self, slices: Tensor) -> Tensor:
        driven = self.norm(self.from_input(slices.flatten(0, 1))).unflatten(0, slices.shape[:2])
        peep_in, peep_forget, peep_out = self.peepholes.to(driven.dtype).view(3, self.width, 1, 1)
        cell, states = torch.zeros_like(driven[0, :, : self.width]), list[Tensor]()
        for gates in driven:
            if states:
                gates = gates + self.from_state(states[-1])
            enter, forget, new, out = gates.chunk(4, 1)
            shown = out.addcmul(peep_out, cell).sigmoid()
            kept = forget.addcmul(peep_forget, cell).sigmoid()
            entering = enter.addcmul(peep_in, cell).sigmoid()
            cell = kept * cell + entering * new.tanh()
            states.append(shown * cell.tanh())
        return torch.stack(states)


class DenseBlocks(nn.ModuleList):
    """Each layer adds `growth` channels to all that came before. The image is halved between blocks."""

    def __init__(self, inputs: int, growth: int) -> None:
        layers = BLOCKS * LAYERS_PER_BLOCK
        super().__init__(ConvLSTM(inputs + growth * index, growth) for index in range(layers))
        self.outputs = inputs + growth * layers

    def forward(self, features: Tensor) -> Tensor:
        """Of (slice, n, channel, row, column)."""
        for index, layer in enumerate(self):
            if index and index % LAYERS_PER_BLOCK == 0:
                features = functional.max_pool2d(features.flatten(0, 1), 2).unflatten(0, features.shape[:2])
            features = torch.cat([features, layer(features)], 2)
        return features
