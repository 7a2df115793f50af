"""What judges a drawn slice in training: the discriminator, and VGG-16 (Xia et al. 2022, sections 2.4 and 2.6)."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohort.kernels.completion.detector import LEVEL_UNIT_MM
from cohort.kernels.completion.generator import SLICES, Request
from cohort.training.learner import Optimiser

SCALES = 2
WIDTHS = (32, 64, 128)
VGG_BLOCKS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256))


class Discriminator(nn.Module):
    """Judges patches of a new slice at two scales, knowing the slices before it, its end and its level."""

    def __init__(self) -> None:
        super().__init__()
        planes = SLICES + 3
        self.scales = nn.ModuleList(
            nn.Sequential(
                *(
                    nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2))
                    for a, b in pairwise((planes, *WIDTHS))
                ),
                nn.Conv2d(WIDTHS[-1], 1, 3, padding=1),
            )
            for _ in range(SCALES)
        )

    def forward(self, before: Tensor, new: Tensor, request: Request) -> list[list[Tensor]]:
        """Every layer's output at each scale, for (n, slice, row, column) images. The last is the verdict."""
        place = torch.stack([request.is_apex, request.level_mm / LEVEL_UNIT_MM], 1)
        images = torch.cat([before, new, place[:, :, None, None].expand(-1, -1, *new.shape[2:])], 1)
        outputs, images = [], images.contiguous(memory_format=torch.channels_last)
        for layers in self.scales:
            features = [images]
            for layer in layers.children():
                features.append(layer(features[-1]))
            outputs.append(features[1:])
            images = functional.avg_pool2d(images, 2)
        return outputs


class CriticOptimiser(Optimiser):
    """Adam with little momentum: a discriminator chases a moving target."""

    def __init__(self, network: nn.Module, peak_rate: float) -> None:
        self.network, self.peak_rate, self.inner, self.flat = network, peak_rate, [], []
        self.parts = [torch.optim.Adam(network.parameters(), betas=(0.5, 0.99), fused=True)]


class Perception(nn.Module):
    """VGG-16 as far as relu3_3, from torchvision's names for its weights."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for widths in VGG_BLOCKS:
            for inputs, outputs in pairwise(widths):
                self.features.extend(nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU()))
            self.features.append(nn.MaxPool2d(2))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        """The output of each block, for (n, 1, row, column) images."""
        features, outputs = image.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last), []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                outputs.append(features)
            features = layer(features)
        return outputs
