"""Training the long-axis finder and outliner on upright pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.long_axis.labels import LabelledFrame
from cohort.kernels.long_axis.network import CLASSES, HINGES, OUTLINER_LAYOUT, network_input
from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.networks.weights import Weights
from cohort.synthetic.phantom import Phantom
from cohort.synthetic.phantom_views import labelled_frame
from cohort.training.artefacts import banded, restyle, smooth_noise, with_flow_voids
from cohort.training.augmentation import random_poses
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.long_axis_views import CANVAS, Picture, mirrored, other_views, upright

USUAL_LV_MM = 85.0
CANVAS_PIXEL_MM = USUAL_LV_MM / CANVAS.lv_pixels
BATCH_SIZE = 16
REAL_SHARE, MADE_UP_SHARE, PHANTOM_SHARE = 0.58, 0.36, 0.06
PHANTOMS_PER_FRAME = 0.2
LOST_SHARE = 0.03
FAULT_CHANCES = {with_flow_voids: 0.25, banded: 0.1}
HINGE_SPREAD = 1.6  # Of a hinge's target, in the canvas's pixels.
HINGE_WEIGHT = 0.12


@dataclass(frozen=True)
class LongAxisRecipe:
    design: Design
    steps: int
    peak_rate: float = 4e-3

    @property
    def is_outliner(self) -> bool:
        return self.design.outputs > CLASSES


FINDER = LongAxisRecipe(Design((16, 32, 48, 64), CLASSES, pixel_mm=3.5), steps=3500)
OUTLINER = LongAxisRecipe(
    Design((24, 48, 96, 128), CLASSES + HINGES, pixel_mm=USUAL_LV_MM / OUTLINER_LAYOUT.lv_pixels), steps=7500
)


@dataclass(frozen=True)
class Pool:
    """The pictures to train on, and how often to draw each."""

    pictures: list[Picture]
    chances: np.ndarray

    @classmethod
    def of(cls, frames: Sequence[LabelledFrame]) -> "Pool":
        rng = np.random.default_rng(0)
        real = [upright(frame) for frame in frames]
        made_up = [
            view
            for frame, picture in zip(frames, real, strict=True)
            for view in (other_views(picture, rng) if frame.kind == "4ch" else [mirrored(picture)])
        ]
        # Seeds from 1000 on, so that the tests' and the demo's phantoms are new to the network.
        seeds = 1000 + np.arange(1 + round(PHANTOMS_PER_FRAME * len(frames)))
        phantoms = [upright(labelled_frame(Phantom.whole(int(seed)), rng)) for seed in seeds]
        phantoms += [mirrored(picture) for picture in phantoms[::2]]
        groups = ((real, REAL_SHARE), (made_up, MADE_UP_SHARE), (phantoms, PHANTOM_SHARE))
        chances = np.concatenate([np.full(len(group), share / len(group)) for group, share in groups])
        return cls([*real, *made_up, *phantoms], chances)


def upright_places(is_lost: Tensor) -> Tensor:
    """(n, row, column, 2) on the canvas: the outliner's picture, as far off as a pose may be.

    A lost picture is turned and moved right away from the pose. The outliner must draw nothing in it.
    """
    count, (rows, columns) = len(is_lost), OUTLINER_LAYOUT.shape
    grid = torch.stack(torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij"), -1)
    offsets = (grid - torch.tensor(OUTLINER_LAYOUT.valve)) * CANVAS.lv_pixels / OUTLINER_LAYOUT.lv_pixels
    warp = smooth_noise((count, 2), 6, rows, offsets)[..., :columns].movedim(1, -1)
    angle = torch.where(is_lost, torch.empty(count).uniform_(1.4, 4.9), 0.14 * torch.randn(count))
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    stretch = (0.1 * torch.randn(count, 1, 1)).exp() * (torch.eye(2) + 0.05 * torch.randn(count, 2, 2))
    offsets = (offsets + 3.5 * torch.rand(count, 1, 1, 1) * warp) @ (turn @ stretch)[:, None]
    shift = torch.randn(count, 2) * torch.where(is_lost[:, None], 40, torch.tensor([5.0, 3.5]))
    return offsets + torch.tensor(CANVAS.valve) + shift[:, None, None]


def places_any_way_up(count: int, side: int, pixel_mm: float) -> Tensor:
    offsets_mm = random_poses(count, side, pixel_mm, 45, torch.empty(0), off_heart_chance=0)
    zoom = torch.empty(count, 1, 1, 1).uniform_(-0.2, 0.3).exp()
    return offsets_mm * zoom / CANVAS_PIXEL_MM + torch.tensor(CANVAS.valve)


def chamber_loss(scores: Tensor, shares: Tensor, drawn: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss. A chamber that nobody drew counts as background in that picture."""
    chambers = scores.softmax(1)[:, 1:] * drawn[:, :, None, None]
    chances = torch.cat([1 - chambers.sum(1, keepdim=True), chambers], 1)
    truth = torch.cat([1 - shares.sum(1, keepdim=True), shares], 1)
    entropy = -(truth * chances.clamp(min=1e-6).log()).sum(1).mean()
    pixels = (0, 2, 3)
    dice = (2 * (chambers * shares).sum(pixels) + 1) / ((chambers.square() + shares.square()).sum(pixels) + 1)
    return 2 * entropy + 1 - dice @ torch.tensor([0.45, 0.1, 0.25, 0.2]).to(dice)


def hinge_loss(scores: Tensor, places: Tensor, hinges: Tensor) -> Tensor:
    """Cross-entropy over the pixels, against a small Gaussian at each known hinge."""
    is_known = hinges[..., 0].isfinite()
    distances = torch.cdist(hinges.nan_to_num(), places.flatten(1, 2))
    target = (-0.5 * (distances / HINGE_SPREAD).square()).clamp(min=-30).softmax(-1)
    return -(target * scores.flatten(2).log_softmax(-1)).sum(-1)[is_known].mean()


class LongAxisTrainer(Learner):
    """Trains the finder or the outliner, from nothing or from `start`."""

    def __init__(
        self, recipe: LongAxisRecipe, pool: Pool, device: torch.device, start: Weights | None = None
    ) -> None:
        torch.manual_seed(0)
        self.recipe, self.pool, self.device = recipe, pool, device
        self.network = (start.unet() if start else UNet(recipe.design)).to(device)
        super().__init__(recipe.steps, [Optimiser(self.network, recipe.peak_rate)])
        self.planes = [self.planes_of(picture) for picture in pool.pictures]

    def planes_of(self, picture: Picture) -> Tensor:
        """The image and the chambers' shares. The finder's are shrunk first, against aliasing."""
        planes = torch.cat([torch.from_numpy(picture.image)[None], torch.from_numpy(picture.shares)])
        return (planes if self.recipe.is_outliner else functional.avg_pool2d(planes, 2)).half()

    def learn(self, rng: np.random.Generator) -> Tensor:
        picks = rng.choice(len(self.planes), BATCH_SIZE, p=self.pool.chances)
        is_lost = (torch.rand(BATCH_SIZE) < LOST_SHARE) & self.recipe.is_outliner
        if self.recipe.is_outliner:
            places = upright_places(is_lost)
        else:
            places = places_any_way_up(BATCH_SIZE, int(rng.choice([64, 80, 96])), self.recipe.design.pixel_mm)
        grids = ((2 * places + 1) / torch.tensor(CANVAS.shape) - 1).flip(-1)
        crops = torch.cat(
            [
                functional.grid_sample(self.planes[pick][None].float(), grid[None], align_corners=False)
                for pick, grid in zip(picks, grids, strict=True)
            ]
        ).to(self.device)
        inputs = network_input(other_scanner(crops))
        with reduced_precision(self.device):
            scores = self.network(inputs)
        scores = scores.float().contiguous()
        pictures = [self.pool.pictures[pick] for pick in picks]
        drawn = torch.tensor(np.array([picture.drawn for picture in pictures]), device=self.device)
        drawn[is_lost], crops[is_lost, 1:] = True, 0
        loss = chamber_loss(scores[:, :CLASSES], crops[:, 1:], drawn)
        if self.recipe.is_outliner:
            hinges = torch.tensor(np.array([picture.hinges for picture in pictures])).to(scores)
            hinges[is_lost] = torch.nan
            loss = loss + HINGE_WEIGHT * hinge_loss(scores[:, CLASSES:], places.to(scores), hinges)
        loss.backward()
        return loss


def other_scanner(crops: Tensor) -> Tensor:
    """(n, row, column) restyled images of (n, image and chambers, row, column) crops, no wider than high."""
    rows, columns = crops.shape[2:]
    images, bloods = (
        functional.pad(planes, (0, rows - columns), mode="reflect")  # The artefacts are made for squares.
        for planes in (crops[:, 0], crops[:, 1:].sum(1))
    )
    for fault, chance in FAULT_CHANCES.items():
        for index in (torch.rand(len(images)) < chance).nonzero()[:, 0]:
            images[index] = fault(images[index], bloods[index])
    return restyle(images[:, None].expand(-1, 3, -1, -1))[:, 0, :, :columns]
