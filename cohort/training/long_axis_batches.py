"""Random batches for the long-axis networks: other poses, scanners and artefacts, made on the training device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.long_axis.labels import LabelledFrame
from cohort.kernels.long_axis.network import OUTLINER_LAYOUT
from cohort.synthetic.phantom import Phantom
from cohort.synthetic.phantom_views import labelled_frame
from cohort.training.artefacts import banded, restyle, smooth_noise, with_flow_voids
from cohort.training.augmentation import random_poses
from cohort.training.long_axis_views import CANVAS, Picture, mirrored, other_views, upright

USUAL_LV_MM = 85.0
CANVAS_PIXEL_MM = USUAL_LV_MM / CANVAS.lv_pixels
SHARES = {"real": 0.48, "made up": 0.35, "phantom": 0.17}  # Of a batch.
FRAMES_PER_PHANTOM = 2
FIRST_PHANTOM_SEED = 1000  # The tests' and the demo's phantoms count from 0, so they stay unseen.
WHITE, GREY_OF_BLOOD = 255, 90  # The pool is kept in bytes.
FINDER_SHIFT_MM = 45
POSE_SHIFT, LOST_SHIFT = (
    (5.5, 3.5),
    40,
)  # Spreads in the canvas's pixels; the first along the LV and across it.


@cache
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Copied to its device only once, as a GPU stops for every copy."""
    return torch.tensor(values, device=device)


def pictures_from(frames: Sequence[LabelledFrame]) -> Iterator[tuple[str, Picture]]:
    """Each with its group in SHARES."""
    rng = np.random.default_rng(0)
    for frame in frames:
        yield "real", (picture := upright(frame))
        for view in other_views(picture, rng) if frame.kind == "4ch" else [mirrored(picture)]:
            yield "made up", view
    for number in range(1 + len(frames) // FRAMES_PER_PHANTOM):
        picture = upright(labelled_frame(Phantom.whole(FIRST_PHANTOM_SEED + number), rng))
        yield "phantom", picture
        if number % 2:
            yield "phantom", mirrored(picture)


@dataclass(frozen=True)
class Pool:
    """The pictures to train on, and the chance of drawing each.

    planes: (picture, image and chambers, row, column) bytes. drawn, hinges: stacked from those of `Picture`.
    """

    planes: Tensor
    drawn: Tensor
    hinges: Tensor
    chances: Tensor

    @classmethod
    def of(cls, frames: Sequence[LabelledFrame]) -> Pool:
        groups, planes, drawn, hinges = [], [], [], []
        for group, picture in pictures_from(frames):
            image, shares = torch.from_numpy(picture.image), torch.from_numpy(picture.shares)
            greys = torch.cat([image[None] * GREY_OF_BLOOD, shares.float() * WHITE])
            groups.append(group)
            planes.append(greys.round().clamp(0, WHITE).byte())
            drawn.append(torch.from_numpy(picture.drawn))
            hinges.append(torch.from_numpy(picture.hinges).float())
        chances = torch.tensor([SHARES[group] / groups.count(group) for group in groups])
        return cls(torch.stack(planes), torch.stack(drawn), torch.stack(hinges), chances)

    def to(self, device: torch.device) -> Pool:
        return Pool(*(values.to(device) for values in vars(self).values()))

    def crops(self, picks: Tensor, places: Tensor, shrink: int) -> Tensor:
        """(n, image and chambers, row, column) at (n, row, column, 2) places. Shrinking first stops aliasing."""
        grids = ((2 * places + 1) / constant(CANVAS.shape, places.device) - 1).flip(-1)
        planes = self.planes[picks].float()
        planes = functional.avg_pool2d(planes, shrink) if shrink > 1 else planes
        return functional.grid_sample(planes, grids, align_corners=False) / WHITE


def upright_places(is_lost: Tensor) -> Tensor:
    """(n, row, column, 2) on the canvas: the outliner's picture, as far off as a pose may be.

    A lost picture is turned and moved right away from the pose. The outliner must draw nothing in it.
    """
    count, (rows, columns) = len(is_lost), OUTLINER_LAYOUT.shape
    grid = torch.stack(torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij"), -1)
    offsets = (
        (grid - constant(OUTLINER_LAYOUT.valve, grid.device)) * CANVAS.lv_pixels / OUTLINER_LAYOUT.lv_pixels
    )
    warp = smooth_noise((count, 2), 6, rows, offsets)[..., :columns].movedim(1, -1)
    angle = torch.where(is_lost, torch.empty(count).uniform_(1.4, 4.9), 0.14 * torch.randn(count))
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    stretch = (0.11 * torch.randn(count, 1, 1)).exp() * (torch.eye(2) + 0.06 * torch.randn(count, 2, 2))
    offsets = (offsets + 4 * torch.rand(count, 1, 1, 1) * warp) @ (turn @ stretch)[:, None]
    shift = torch.randn(count, 2) * torch.where(
        is_lost[:, None], LOST_SHIFT, constant(POSE_SHIFT, grid.device)
    )
    return offsets + constant(CANVAS.valve, grid.device) + shift[:, None, None]


def places_any_way_up(count: int, side: int, pixel_mm: float) -> Tensor:
    """(n, side, side, 2) on the canvas: the finder's picture."""
    offsets_mm = random_poses(count, side, pixel_mm, FINDER_SHIFT_MM, torch.empty(0), off_heart_chance=0)
    zoom = torch.empty(count, 1, 1, 1).uniform_(-0.2, 0.3).exp()
    return offsets_mm * zoom / CANVAS_PIXEL_MM + constant(CANVAS.valve, zoom.device)


def other_scanner(crops: Tensor) -> Tensor:
    """(n, row, column) restyled images of (n, image and chambers, row, column) crops, no wider than high."""
    count, _, rows, columns = crops.shape
    images, blood = (
        functional.pad(planes, (0, rows - columns), mode="reflect")  # `restyle` is made for squares.
        for planes in (crops[:, 0], crops[:, 1:].sum(1))
    )

    def field(knots: int) -> Tensor:
        return smooth_noise((count, 1), knots, rows, images)[:, 0]

    def some(chance: float, most: float) -> Tensor:
        return most * torch.rand(count, 1, 1) * (torch.rand(count, 1, 1) < chance)

    # At 3 T, fresh blood is bright and slow blood dull, jets leave voids, and fast flow leaves a patch of speckle.
    images = images * (some(0.4, 0.35) * field(7) * blood).exp()
    images = torch.where(some(0.3, 1) > 0, with_flow_voids(images, blood), images)
    speckle = some(0.15, 1.2) * (field(4) - 0.3).clamp(0, 1) * field(rows // 2)
    images = (images + speckle * functional.avg_pool2d(images[:, None], 7, 1, 3)[:, 0]).abs()
    images = torch.where(some(0.1, 1) > 0, banded(images, blood), images)
    return restyle(images[:, None])[:, 0, :, :columns]
