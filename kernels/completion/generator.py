"""The conditional GAN of Xia et al. (Medical Image Analysis 2022, sections 2.3 to 2.6), made small.

Ours also draws the new slice's mask, and is told the areas to draw.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE, PIXEL_MM = 80, 2.0
STAGES = 3
WIDTHS = (32, 48, 64, 96)
PLANES = 4  # A slice is its image and the shares of three labels.
HINTS = 8
GUIDE_WIDTH = 8


def hints_for(stack: Tensor, areas_mm2: Tensor, is_apex: Tensor, spacing_mm: Tensor) -> Tensor:
    """(n, HINTS) from the (n, 3, PLANES, row, column) stack and the (n, 3) areas wanted."""
    sides, last = (areas_mm2.sqrt() / 30, (stack[:, -1, 1:].sum((2, 3)).sqrt() * PIXEL_MM / 30))
    return torch.cat([sides, 2 * (sides - last), 2.0 * is_apex[:, None] - 1, spacing_mm[:, None] / 5 - 2], 1)


class GuidedBlock(nn.Module):
    """A pre-activation residual block whose batch normalisations are steered by the three slices."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.across_slices = nn.Conv3d(PLANES, GUIDE_WIDTH, 3, padding=1)
        self.hint = nn.Linear(HINTS, 3 * GUIDE_WIDTH)
        # A 3 x 3 x 3 kernel over exactly three slices, written as the 2D convolution that it equals.
        self.scales_and_shifts = nn.Conv2d(3 * GUIDE_WIDTH, 4 * width, 3, padding=1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width, affine=False) for _ in range(2))
        self.convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, features: Tensor, stack: Tensor, hints: Tensor) -> Tensor:
        guide = self.across_slices(stack.transpose(1, 2)).flatten(1, 2) + self.hint(hints)[:, :, None, None]
        steering = self.scales_and_shifts(guide.relu().contiguous(memory_format=torch.channels_last)).chunk(
            4, 1
        )
        residual = features
        for norm, conv, scale, shift in zip(
            self.norms, self.convs, steering[::2], steering[1::2], strict=True
        ):
            residual = conv(torch.addcmul(shift, norm(residual), 1 + scale).relu())
        return features + residual


class Generator(nn.Module):
    """(n, 3, PLANES, row, column) slices, inner to outer, to the next one's image and four label scores."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairwise((3 * PLANES, *WIDTHS))
        )
        self.hint = nn.Linear(HINTS, WIDTHS[-1])
        self.blocks = nn.ModuleList(map(GuidedBlock, WIDTHS))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(WIDTHS))
        self.head = nn.Conv2d(WIDTHS[0], 4 * 5, 3, padding=1)

    def forward(self, stack: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        features = small = stack.flatten(1, 2).contiguous(memory_format=torch.channels_last)
        levels = []
        for layer in self.encoder:
            features, small = layer(features), functional.avg_pool2d(small, 2)
            levels.append((features, small.unflatten(1, (3, PLANES))))
        features = features + self.hint(hints)[:, :, None, None]
        for depth, (skip, guide) in reversed(list(enumerate(levels))):
            if depth < len(self.narrow):
                features = functional.interpolate(self.narrow[depth](features), scale_factor=2.0) + skip
            features = self.blocks[depth](features, guide, hints)
        output = functional.pixel_shuffle(self.head(features), 2).float().contiguous()
        return stack[:, -1, :1] + 0.2 * output[:, :1], output[:, 1:]


def advance(stack: Tensor, image: Tensor, scores: Tensor) -> Tensor:
    """Drop the innermost slice and add the synthetic one: the next stage's input."""
    return torch.cat([stack[:, 1:], torch.cat([image, scores.softmax(1)[:, 1:]], 1)[:, None]], 1)


class Discriminator(nn.Module):
    """Judges patches of (n, 4 slices, row, column) images at two scales. Gives every layer's output."""

    def __init__(self) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(
                nn.Sequential(nn.Conv2d(4, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
                *(
                    nn.Sequential(nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.LeakyReLU(0.2))
                    for a, b in pairwise((16, 32, 64))
                ),
                nn.Conv2d(64, 1, 3, padding=1),
            )
            for _ in range(2)
        )

    def forward(self, images: Tensor) -> list[list[Tensor]]:
        outputs, images = [], images.contiguous(memory_format=torch.channels_last)
        for layers in self.scales:
            features = [images]
            for layer in layers.children():
                features.append(layer(features[-1]))
            outputs.append(features[1:])
            images = functional.avg_pool2d(images, 2)
        return outputs
