"""Training one stage of the cascade (Xia et al. 2022, sections 2.6 and 2.7)."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.completion.generator import (
    FORMAT_1_DESIGN,
    SLICES,
    Generator,
    Request,
    advance,
    hints_for,
)
from cohort.kernels.completion.upright import CAVITY_TO_CENTRE_MM
from cohort.training.artefacts import smooth_noise
from cohort.training.augmentation import random_poses
from cohort.training.critics import CriticOptimiser, Discriminator, Perception
from cohort.training.learner import Learner, Optimiser, reduced_precision
from cohort.training.slice_runs import Run, Runs, RunShape, SliceBank

DESIGN = replace(FORMAT_1_DESIGN, hints=9, sharpness=0.7, upright=True)
STAGE_STEPS = (8000, 1100, 700)
BATCH_SIZE = 12
PERCEPTUAL_BATCH = 1  # VGG costs more than the rest of a step, so it sees part of each batch.
FIRST_RATE, TUNING_RATE, CRITIC_RATE = 2e-3, 8e-4, 4e-4
LEVELS_MM = (-8.0, 42.0)
SHIFT_MM, ZOOM, SHADING, EXPONENTS = 4.0, 0.5, 0.15, (0.4, 0.62)
TURN_RAD, MIRROR_CHANCE = 0.2, 0.02  # In use, a heart is only about upright, and now and then mirrored.
LEAST_SPREAD = 0.02  # Else a blank slice would make its neighbours enormous.
LEVEL_ERROR_MM = 1.5  # In use, the level that the generator is told is an estimate.
# The weights of the losses. The paper's are the last three, and only the sharp image answers to them.
LIKELIEST_PIXEL, MASK, SHARP_PIXEL = 1.0, 1.0, 0.4
ADVERSARIAL, MATCHING, PERCEPTUAL = 0.08, 0.5, 0.1


def distance(fakes: Sequence[Tensor], reals: Sequence[Tensor]) -> Tensor:
    gaps = [functional.l1_loss(fake, real.detach()) for fake, real in zip(fakes, reals, strict=True)]
    return torch.stack(gaps).mean()


def pixel_loss(image: Tensor, truth: Tensor) -> Tensor:
    return functional.smooth_l1_loss(image, truth, beta=0.5)


class StageTrainer(Learner):
    """A stage starts from the one before, and learns on what the earlier stages drew.

    axes: (subject, 2, 2) from `upright_axes`, for each of the bank's subjects.
    """

    def __init__(
        self,
        earlier: Sequence[Generator],
        critic: Discriminator,
        perception: Perception,
        bank: SliceBank,
        axes: Tensor,
        steps: int,
    ) -> None:
        self.earlier, self.critic, self.perception = [stage.eval() for stage in earlier], critic, perception
        self.generator = deepcopy(earlier[-1]).train() if earlier else Generator(DESIGN).to(bank.device)
        self.bank, self.runs = bank, Runs(bank, RunShape(len(earlier) + 1, LEVELS_MM))
        self.axes = axes.to(bank.device)
        rate = TUNING_RATE if earlier else FIRST_RATE
        super().__init__(steps, [Optimiser(self.generator, rate), CriticOptimiser(critic, CRITIC_RATE)])

    def batch(self, run: Run) -> tuple[Tensor, list[Request]]:
        """(n, slice, plane, row, column) runs, each at ED or ES, and a request for each slice to draw."""
        like, each, phases = run.cavity_mm, torch.arange(BATCH_SIZE), torch.randint(2, (BATCH_SIZE,))
        upright_mm = random_poses(
            BATCH_SIZE, DESIGN.side, DESIGN.pixel_mm, SHIFT_MM, like, 0, ZOOM, TURN_RAD, MIRROR_CHANCE
        )
        from_cavity_mm = (upright_mm + like.new_tensor(CAVITY_TO_CENTRE_MM)) @ self.axes[run.subject, None]
        poses_mm = run.cavity_mm[:, None, None] + from_cavity_mm
        offsets_mm = poses_mm[:, None].expand(-1, run.slices.shape[1], -1, -1, -1)
        images = self.bank.images_at(run.slices, offsets_mm, "bicubic")[each, :, phases]
        shading = (SHADING * smooth_noise((BATCH_SIZE, 1), 4, DESIGN.side, like)).exp()
        roots = (images * shading) ** torch.empty(BATCH_SIZE, 1, 1, 1).uniform_(*EXPONENTS)
        spread, mean = torch.std_mean(roots[:, SLICES - 1, None], (2, 3), keepdim=True)
        shares = self.bank.shares_at(run.slices, phases, offsets_mm)
        planes = torch.cat([((roots - mean) / spread.clamp(min=LEAST_SPREAD))[:, :, None], shares], 2)

        areas_mm2 = shares.sum((3, 4)) * DESIGN.pixel_mm**2
        levels_mm = run.levels_mm[each, :, phases] + LEVEL_ERROR_MM * torch.randn(BATCH_SIZE, 1)
        requests = [
            Request(areas_mm2[:, place], levels_mm[:, place], run.is_apex, run.spacing_mm)
            for place in range(SLICES, planes.shape[1])
        ]
        return planes, requests

    def learn(self, rng: np.random.Generator) -> Tensor:
        with self.bank.device:  # Random numbers that are made on the device needn't wait for it.
            planes, (*earlier_requests, request) = self.batch(self.runs.random(BATCH_SIZE))
        stack, real, shares = planes[:, :SLICES], planes[:, -1, :1], planes[:, -1, 1:]
        with reduced_precision(self.bank.device):
            with torch.no_grad():
                for stage, earlier_request in zip(self.earlier, earlier_requests, strict=True):
                    stack = advance(stack, stage(stack, hints_for(stack, earlier_request, DESIGN)))
            drawing = self.generator(stack, hints_for(stack, request, DESIGN))
            all_shares = torch.cat([1 - shares.sum(1, keepdim=True), shares], 1)
            seen = [self.perception(image[:PERCEPTUAL_BATCH]) for image in (drawing.sharp, real)]
            loss = (
                LIKELIEST_PIXEL * pixel_loss(drawing.likeliest, real)
                + MASK * functional.cross_entropy(drawing.scores, all_shares)
                + SHARP_PIXEL * pixel_loss(drawing.sharp, real)
                + PERCEPTUAL * distance(*seen)
            )
            # Only acquired slices are shown beside it: a drawn slice would match those drawn before it too well.
            before = planes[:, :SLICES, 0]
            judged = [self.critic(before, image, request) for image in (drawing.sharp, real)]
            critic_loss = torch.zeros_like(loss)
            for (*fake_features, on_fake), (*real_features, on_real) in zip(*judged, strict=True):
                loss = loss + ADVERSARIAL * (on_fake.float() - 1).square().mean()
                loss = loss + MATCHING * distance(fake_features, real_features)
                critic_loss = critic_loss + on_fake.float().square().mean()
                critic_loss = critic_loss + (on_real.float() - 1).square().mean()
        critic_loss.backward(inputs=list(self.critic.parameters()), retain_graph=True)
        loss.backward(inputs=list(self.generator.parameters()))
        return loss
