"""Training the detector to tell the level of a stack's outermost slices."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.completion.detector import COLUMNS, PIXEL_MM, ROWS, SIDE, Detector
from cohort.kernels.geometry.window import standardise
from cohort.training.artefacts import restyle, smooth_noise
from cohort.training.augmentation import random_poses
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.slice_runs import Run, Runs, RunShape, SliceBank

STEPS, BATCH_SIZE, PEAK_RATE = 5000, 128, 3e-3
RUN_SHAPE = RunShape(drawn=0, levels_mm=(-15.0, 62.0))
SHIFT_MM, BREATH_HOLD_MM, ZOOM = 8.0, 1.5, 0.7
STRONG_SHADING_CHANCE, STRONG_SHADING = 0.15, 0.7
SLICE_WEIGHTS = (0.3, 0.5, 1.0)  # Inner to outer. The inner slices' levels only help the network to learn.
SPREAD_AT_END_MM, SPREAD_PER_MM = 3.0, 0.08


class DetectorTrainer(Learner):
    def __init__(self, bank: SliceBank, left_out: Sequence[str], steps: int) -> None:
        torch.manual_seed(0)
        self.network = Detector().to(bank.device)
        super().__init__(steps, [Optimiser(self.network, PEAK_RATE)])
        self.bank, self.runs = bank, Runs(bank, RUN_SHAPE, left_out)
        self.slice_weights = torch.tensor(SLICE_WEIGHTS, device=bank.device)[:, None]

    def views(self, run: Run) -> Tensor:
        """(n, slice, phase, row, column), posed and restyled."""
        like = run.cavity_mm
        poses_mm = random_poses(BATCH_SIZE, SIDE, PIXEL_MM, SHIFT_MM, like, off_heart_chance=0, zoom=ZOOM)
        centres_mm = run.cavity_mm[:, None] + BREATH_HOLD_MM * torch.randn(*run.slices.shape, 2)
        images = self.bank.images_at(run.slices, poses_mm[:, None] + centres_mm[:, :, None, None], "bilinear")
        strength = STRONG_SHADING * (torch.rand(BATCH_SIZE, 1, 1, 1) < STRONG_SHADING_CHANCE)
        shading = (strength * smooth_noise((BATCH_SIZE, 1), 2, SIDE, like)).exp()
        restyled = restyle(images.flatten(1, 2) * shading).view_as(images)
        return standardise(restyled, (ROWS, COLUMNS))

    def learn(self, rng: np.random.Generator) -> Tensor:
        run = self.runs.random(BATCH_SIZE)
        with self.bank.device:  # Random numbers that are made on the device needn't wait for it.
            views = self.views(run)
        with reduced_precision(self.bank.device):
            from_base_mm, from_apex_mm = self.network(views).unbind(2)
        levels_mm = torch.where(run.is_apex[:, None, None] > 0, from_apex_mm, from_base_mm)
        # The further a slice lies from the end, the less exactly its level shows.
        errors = (levels_mm - run.levels_mm) / (SPREAD_AT_END_MM + SPREAD_PER_MM * run.levels_mm.abs())
        losses = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
        loss = (self.slice_weights * losses).mean()
        loss.backward()
        return loss
