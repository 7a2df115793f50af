"""Training a dense ConvLSTM to count the slices that an end lacks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.completion.conv_lstm import DenseConvLSTM
from cohort.kernels.completion.end_view import PIXEL_MM, PLANES, SIDE
from cohort.training.augmentation import random_poses
from cohort.training.learner import Learner, Optimiser, reduced_precision

STEPS, BATCH_SIZE, PEAK_RATE = 400, 32, 4e-3
LENGTH_UNIT_MM = 20.0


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
