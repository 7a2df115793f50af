"""The generator of Xia et al. (Medical Image Analysis 2022, sections 2.3 to 2.5), made small.

Ours also draws the new slice's mask, is told the areas to draw and the slice's level, and sees hearts upright.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cohort.kernels.completion.detector import LEVEL_UNIT_MM
from cohort.kernels.values import Label

STAGES = 3
SLICES = 3
PLANES = 4  # A slice is its image and the shares of three labels.
GUIDE_WIDTH = 8
SIDE_UNIT_MM = 30.0
CHANGE_SCALE = 0.2  # The network draws the change from the last slice, and starts with little.
MOST_SD = 10.0  # Asked for the impossible, a stage draws wild values, which the next would multiply.
END_HINT, LEVEL_HINT = 6, 8
# An upright generator keeps a coarse map of the anatomy at each of these basal levels, and one for the apex.
MAP_LEVELS_MM, MAP_STEP_MM, MAP_SIDE = (-12.0, 0.0, 12.0, 24.0, 36.0), 12.0, 10
MAPS, MAP_SCALE = len(MAP_LEVELS_MM) + 1, 3.0


@dataclass(frozen=True)
class GeneratorDesign:
    """hints: how many of those from `hints_for` it takes.

    sharpness: the share of the drawn image that is the adversarial one. The rest is the likeliest image, which
    is nearer the truth but blurred. None where the network draws one image only.
    upright: it sees every heart turned the same way, and has learned what lies where at each level.
    """

    side: int
    pixel_mm: float
    widths: tuple[int, ...]
    hints: int
    sharpness: float | None
    upright: bool = False


FORMAT_1_DESIGN = GeneratorDesign(side=80, pixel_mm=2.0, widths=(32, 48, 64, 96), hints=8, sharpness=None)


class Request(NamedTuple):
    """What to draw. areas_mm2: (n, structure). The others are (n,)."""

    areas_mm2: Tensor
    level_mm: Tensor
    is_apex: Tensor
    spacing_mm: Tensor


class Drawing(NamedTuple):
    """Each is (n, plane, row, column): three images of one plane, and a score for each label."""

    image: Tensor
    likeliest: Tensor
    sharp: Tensor
    scores: Tensor


def hints_for(stack: Tensor, request: Request, design: GeneratorDesign) -> Tensor:
    """(n, hint), each of about unit size."""
    sides = request.areas_mm2.sqrt() / SIDE_UNIT_MM
    last_sides = stack[:, -1, 1:].sum((2, 3)).sqrt() * design.pixel_mm / SIDE_UNIT_MM
    place = [2.0 * request.is_apex - 1, request.spacing_mm / 5 - 2, request.level_mm / LEVEL_UNIT_MM]
    return torch.cat([sides, 2 * (sides - last_sides), torch.stack(place, 1)], 1)[:, : design.hints]


def map_weights(hints: Tensor) -> Tensor:
    """(n, map). A level between two of the maps gets a blend of them."""
    is_apex = (hints[:, END_HINT, None] + 1) / 2
    level_mm = (LEVEL_UNIT_MM * hints[:, LEVEL_HINT, None]).clamp(MAP_LEVELS_MM[0], MAP_LEVELS_MM[-1])
    nearness = torch.cat([1 - (level_mm - each).abs() / MAP_STEP_MM for each in MAP_LEVELS_MM], 1).relu()
    return torch.cat([(1 - is_apex) * nearness, is_apex], 1)


class AnatomyMaps(nn.Module):
    """What lies where at a slice's level, as features for the guide. They start empty."""

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.zeros(MAPS, SLICES * GUIDE_WIDTH * MAP_SIDE**2))

    def forward(self, hints: Tensor, side: int) -> Tensor:
        blend = MAP_SCALE * (map_weights(hints) @ self.maps).view(len(hints), -1, MAP_SIDE, MAP_SIDE)
        resized: Tensor = functional.interpolate(blend, side, mode="bilinear")
        return resized


class GuidedBlock(nn.Module):
    """A pre-activation residual block whose batch normalisations are steered by the three slices."""

    def __init__(self, width: int, design: GeneratorDesign) -> None:
        super().__init__()
        self.across_slices = nn.Conv3d(PLANES, GUIDE_WIDTH, 3, padding=1)
        self.hint = nn.Linear(design.hints, SLICES * GUIDE_WIDTH)
        self.anatomy = AnatomyMaps() if design.upright else None
        # A 3 x 3 x 3 kernel over exactly three slices, written as the 2D convolution that it equals.
        self.scales_and_shifts = nn.Conv2d(SLICES * GUIDE_WIDTH, 4 * width, 3, padding=1)
        self.norms = nn.ModuleList(nn.BatchNorm2d(width, affine=False) for _ in range(2))
        self.convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, features: Tensor, stack: Tensor, hints: Tensor) -> Tensor:
        guide = self.across_slices(stack.transpose(1, 2)).flatten(1, 2) + self.hint(hints)[:, :, None, None]
        if self.anatomy:
            guide = guide + self.anatomy(hints, guide.shape[-1])
        guide = guide.relu().contiguous(memory_format=torch.channels_last)
        steering = self.scales_and_shifts(guide).chunk(4, 1)
        scales, shifts = steering[::2], steering[1::2]
        residual = features
        for norm, conv, scale, shift in zip(self.norms, self.convs, scales, shifts, strict=True):
            residual = conv(torch.addcmul(shift, norm(residual), 1 + scale).relu())
        return features + residual


class Generator(nn.Module):
    """Draws the slice that follows (n, SLICES, PLANES, row, column) ones, which run from inner to outer."""

    def __init__(self, design: GeneratorDesign) -> None:
        super().__init__()
        self.design, widths = design, design.widths
        self.encoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairwise((SLICES * PLANES, *widths))
        )
        self.hint = nn.Linear(design.hints, widths[-1])
        self.blocks = nn.ModuleList(GuidedBlock(width, design) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        images = 1 if design.sharpness is None else 2
        self.head = nn.Conv2d(widths[0], 4 * (images + len(Label)), 3, padding=1)

    def forward(self, stack: Tensor, hints: Tensor) -> Drawing:
        features = small = stack.flatten(1, 2).contiguous(memory_format=torch.channels_last)
        scales = []
        for layer in self.encoder:
            features, small = layer(features), functional.avg_pool2d(small, 2)
            scales.append((features, small.unflatten(1, (SLICES, PLANES))))
        features = features + self.hint(hints)[:, :, None, None]
        for depth, (skip, guide) in reversed(list(enumerate(scales))):
            if depth < len(self.narrow):
                features = functional.interpolate(self.narrow[depth](features), scale_factor=2.0) + skip
            features = self.blocks[depth](features, guide, hints)
        output = functional.pixel_shuffle(self.head(features), 2).float().contiguous()
        changes, scores = output[:, : -len(Label)], output[:, -len(Label) :]
        images = (stack[:, -1, :1] + CHANGE_SCALE * changes).clamp(-MOST_SD, MOST_SD)
        likeliest, sharp = images[:, :1], images[:, -1:]
        return Drawing(likeliest.lerp(sharp, self.design.sharpness or 0.0), likeliest, sharp, scores)


def advance(stack: Tensor, drawing: Drawing) -> Tensor:
    """Drop the innermost slice and add the synthetic one: the next stage's input."""
    new_slice = torch.cat([drawing.image, drawing.scores.softmax(1)[:, 1:]], 1)
    return torch.cat([stack[:, 1:], new_slice[:, None]], 1)
