"""Training the long-axis finder and outliner on upright pictures."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.long_axis.network import CLASSES, HINGES, OUTLINER_LAYOUT, network_input
from cohort.kernels.networks.unet import Design, UNet
from cohort.kernels.networks.weights import Weights
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.long_axis_batches import (
    USUAL_LV_MM,
    Pool,
    constant,
    other_scanner,
    places_any_way_up,
    upright_places,
)

BATCH_SIZES = {"cpu": 16, "cuda": 128}
FINDER_SIDES = (64, 80, 96)
LOST_SHARE = 0.03
DICE_WEIGHTS = (0.45, 0.1, 0.25, 0.2)  # In the order of `Chamber`.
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


FINDER = LongAxisRecipe(Design((16, 32, 48, 64), CLASSES, pixel_mm=3.5), steps=1200)
OUTLINER = LongAxisRecipe(
    Design((16, 32, 64, 96), CLASSES + HINGES, pixel_mm=USUAL_LV_MM / OUTLINER_LAYOUT.lv_pixels), steps=4900
)


def chamber_loss(scores: Tensor, shares: Tensor, drawn: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss. A chamber that nobody drew counts as background in that picture."""
    chambers = scores.softmax(1)[:, 1:] * drawn[:, :, None, None]
    chances = torch.cat([1 - chambers.sum(1, keepdim=True), chambers], 1)
    truth = torch.cat([1 - shares.sum(1, keepdim=True), shares], 1)
    entropy = -(truth * chances.clamp(min=1e-6).log()).sum(1).mean()
    pixels = (0, 2, 3)
    dice = (2 * (chambers * shares).sum(pixels) + 1) / ((chambers.square() + shares.square()).sum(pixels) + 1)
    return 2 * entropy + 1 - dice @ constant(DICE_WEIGHTS, dice.device)


def hinge_loss(scores: Tensor, places: Tensor, hinges: Tensor) -> Tensor:
    """Cross-entropy over the pixels, against a small Gaussian at each known hinge."""
    is_known = hinges[..., 0].isfinite()
    squares = (hinges.nan_to_num()[:, :, None] - places.flatten(1, 2)[:, None]).square().sum(-1)
    target = (-0.5 * squares / HINGE_SPREAD**2).clamp(min=-30).softmax(-1)
    entropy = -(target * scores.flatten(2).log_softmax(-1)).sum(-1)
    return (entropy * is_known).sum() / is_known.sum().clamp(min=1)


class LongAxisTrainer(Learner):
    """Trains the finder or the outliner, from nothing or from `start`."""

    def __init__(
        self, recipe: LongAxisRecipe, pool: Pool, device: torch.device, start: Weights | None = None
    ) -> None:
        torch.manual_seed(0)
        self.recipe, self.pool, self.device = recipe, pool.to(device), device
        self.network = (start.unet() if start else UNet(recipe.design)).to(device)
        super().__init__(recipe.steps, [Optimiser(self.network, recipe.peak_rate)])

    def learn(self, rng: np.random.Generator) -> Tensor:
        count, is_outliner = BATCH_SIZES[self.device.type], self.recipe.is_outliner
        with self.device:  # Random numbers are drawn there too.
            picks = torch.multinomial(self.pool.chances, count, replacement=True)
            is_lost = torch.rand(count) < LOST_SHARE * is_outliner
            if is_outliner:
                places = upright_places(is_lost)
            else:
                places = places_any_way_up(count, int(rng.choice(FINDER_SIDES)), self.recipe.design.pixel_mm)
            crops = self.pool.crops(picks, places, shrink=1 if is_outliner else 2)
            inputs = network_input(other_scanner(crops))
        with reduced_precision(self.device):
            scores = self.network(inputs)
        scores = scores.float().contiguous()
        shares, drawn = crops[:, 1:] * ~is_lost.view(-1, 1, 1, 1), self.pool.drawn[picks] | is_lost[:, None]
        loss = chamber_loss(scores[:, :CLASSES], shares, drawn)
        if is_outliner:
            hinges = self.pool.hinges[picks].masked_fill(is_lost[:, None, None], torch.nan)
            loss = loss + HINGE_WEIGHT * hinge_loss(scores[:, CLASSES:], places, hinges)
        loss.backward()
        return loss
