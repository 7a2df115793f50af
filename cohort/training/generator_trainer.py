"""Training one stage of the cascade (Xia et al. 2022, sections 2.6 and 2.7)."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cohort.kernels.completion.generator import PIXEL_MM, SIDE, Discriminator, Generator, advance, hints_for
from cohort.kernels.values import LabelledStack
from cohort.training.artefacts import smooth_noise
from cohort.training.augmentation import Source, random_poses
from cohort.training.learner import Learner, Optimiser, reduced_precision

STAGE_STEPS = (4000, 800, 800)
BATCH_SIZE = 16
PERCEPTUAL_BATCH = 3  # VGG costs more than the rest of a step, so it sees part of each batch.
REACH_MM = 45.0
# The paper has no pixel loss. With 80 patients to learn from, it holds the frames steady.
PIXEL, MASK, ADVERSARIAL, MATCHING, PERCEPTUAL = 1.0, 2.0, 0.02, 0.2, 0.05


class Perception(nn.Module):
    """VGG-16 as far as relu2_2, from torchvision's names for its weights."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()

        def pair(inputs: int, outputs: int) -> list[nn.Module]:
            first, second = (
                nn.Conv2d(inputs, outputs, 3, padding=1),
                nn.Conv2d(outputs, outputs, 3, padding=1),
            )
            return [first, nn.ReLU(), second, nn.ReLU()]

        self.features = nn.Sequential(*pair(3, 64), nn.MaxPool2d(2), *pair(64, 128))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        fine = self.features[:4](image.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
        return [fine, self.features[4:](fine)]


def distance(fakes: Sequence[Tensor], reals: Sequence[Tensor]) -> Tensor:
    gaps = [functional.l1_loss(fake, real.detach()) for fake, real in zip(fakes, reals, strict=True)]
    return torch.stack(gaps).mean()


class StageTrainer(Learner):
    """A stage starts from the one before, and learns on what the earlier stages drew."""

    def __init__(
        self,
        earlier: Sequence[Generator],
        critic: Discriminator,
        perception: Perception,
        stacks: Sequence[LabelledStack],
        steps: int,
    ) -> None:
        self.device = next(critic.parameters()).device
        self.earlier, self.critic, self.perception = [stage.eval() for stage in earlier], critic, perception
        self.generator = deepcopy(earlier[-1]).train() if earlier else Generator().to(self.device)
        rate = 1e-3 if earlier else 3e-3
        super().__init__(steps, [Optimiser(self.generator, rate), Optimiser(critic, 3e-4)])
        self.runs: list[tuple[Source, list[int], bool, float]] = []
        for stack in stacks:
            source = Source(stack, PIXEL_MM, self.device)
            for is_apex in (False, True):
                order = list(range(len(stack.images)))[:: -1 if is_apex else 1]
                for last in range(len(earlier) + 1, round(REACH_MM / stack.slice_spacing_mm) + 1):
                    inner = [last + 2 * source.step, last + source.step]
                    if inner[0] < len(order):
                        run = [order[place] for place in (*inner, *range(last, last - len(earlier) - 2, -1))]
                        self.runs.append((source, run, is_apex, stack.slice_spacing_mm))

    def batch(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """(n, slice, plane, row, column) runs of three acquired slices and those to draw; end; spacing."""
        runs = [self.runs[index] for index in rng.choice(len(self.runs), BATCH_SIZE)]
        like = runs[0][0].images
        poses = random_poses(BATCH_SIZE, SIDE, PIXEL_MM, 6, like, off_heart_chance=0)
        planes = torch.stack(
            [source.whole_slices(run, pose) for (source, run, _, _), pose in zip(runs, poses, strict=True)]
        )
        shading = (0.15 * smooth_noise((BATCH_SIZE, 1), 4, SIDE, like)).exp()
        roots = (planes[:, :, 0] * shading) ** torch.empty(BATCH_SIZE, 1, 1, 1).uniform_(0.4, 0.62).to(like)
        spread, mean = torch.std_mean(roots[:, 2:3], (2, 3), keepdim=True)
        planes[:, :, 0] = (roots - mean) / spread
        return planes, like.new_tensor([run[2] for run in runs]), like.new_tensor([run[3] for run in runs])

    def learn(self, rng: np.random.Generator) -> Tensor:
        planes, is_apex, spacing_mm = self.batch(rng)
        stack, truth = planes[:, :3], planes[:, -1]
        areas_mm2 = planes[:, 3:, 1:].sum((3, 4)) * PIXEL_MM**2
        with reduced_precision(self.device):
            with torch.no_grad():
                for index, stage in enumerate(self.earlier):
                    stack = advance(
                        stack, *stage(stack, hints_for(stack, areas_mm2[:, index], is_apex, spacing_mm))
                    )
            image, scores = self.generator(stack, hints_for(stack, areas_mm2[:, -1], is_apex, spacing_mm))
            fake, real = (self.critic(torch.cat([stack[:, :, 0], new], 1)) for new in (image, truth[:, :1]))
            seen = [self.perception(new[:PERCEPTUAL_BATCH]) for new in (image, truth[:, :1])]
            shares = torch.cat([1 - truth[:, 1:].sum(1, keepdim=True), truth[:, 1:]], 1)
            loss = PIXEL * functional.smooth_l1_loss(image, truth[:, :1], beta=0.3) + PERCEPTUAL * distance(
                *seen
            )
            loss = loss + MASK * functional.cross_entropy(scores, shares)
            critic_loss = torch.zeros_like(loss)
            for fakes, reals in zip(fake, real, strict=True):
                on_fake, on_real = fakes[-1].float(), reals[-1].float()
                loss = (
                    loss
                    + ADVERSARIAL * (on_fake - 1).square().mean()
                    + MATCHING * distance(fakes[:-1], reals[:-1])
                )
                critic_loss = critic_loss + on_fake.square().mean() + (on_real - 1).square().mean()
        critic_loss.backward(inputs=list(self.critic.parameters()), retain_graph=True)
        loss.backward(inputs=list(self.generator.parameters()))
        return loss
