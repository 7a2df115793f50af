"""One call of `cohort train`: its data, its folder, and training that survives being stopped."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from cohort.kernels.networks.runtime import Runner, fastest_precision
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.values import LabelledStack
from cohort.pipeline.model_files import weights_path
from cohort.pipeline.models import read_weights
from cohort.storage.errors import UsageError
from cohort.storage.files import replacing
from cohort.training.learner import Learner
from cohort.training.targets import Targets
from cohort.training.unet_trainer import Recipe, Trainer

CHECKPOINT_STEPS = 500


def subjects_of(stacks: Sequence[LabelledStack]) -> tuple[str, ...]:
    return tuple(sorted({stack.subject for stack in stacks}))


@dataclass(frozen=True)
class TrainingRun:
    """`steps`, if set, replaces the length of each network's schedule."""

    stacks: list[LabelledStack]
    folder: Path
    device: torch.device
    steps: int | None
    progress: bool

    def work_through(self, name: str, trainer: Learner) -> None:
        """Take `trainer` to its last step, from the checkpoint called `name` if there is one."""
        steps = trainer.steps
        labels = hashlib.sha256(b"".join(stack.masks.tobytes() for stack in self.stacks)).hexdigest()
        checkpoint, job = self.folder / "checkpoints" / f"{name}.checkpoint", f"{steps} {labels}"
        if checkpoint.exists():
            state = torch.load(checkpoint, map_location=self.device, weights_only=True)
            if state["job"] != job:
                raise UsageError(
                    f"{checkpoint} is from other data or another number of steps: use another folder"
                )
            trainer.restore(state)
        with tqdm(desc=name, total=steps, initial=trainer.steps_done, disable=not self.progress) as bar:
            while trainer.steps_done < steps:
                losses = []
                for _ in range(min(CHECKPOINT_STEPS, steps - trainer.steps_done)):
                    losses.append(trainer.step())
                    bar.update()
                if not np.isfinite(losses).all():
                    raise UsageError(
                        f"training {name} diverged before step {trainer.steps_done}: check the labels"
                    )
                bar.set_postfix(loss=np.mean(losses))
                with replacing(checkpoint) as draft:
                    torch.save(trainer.state() | {"job": job}, draft)

    def trained(self, model: str) -> Weights:
        """One that this folder holds, or else the shipped one."""
        return read_weights(weights_path(self.folder, model))

    def locator(self) -> Runner:
        return Runner(self.trained("locator").unet(), self.device, "float32")

    def segmenter(self) -> Segmenter:
        return Segmenter.from_weights(self.trained("segmenter"), self.device, fastest_precision(self.device))

    def unet(
        self, name: str, recipe: Recipe, targets: Sequence[Targets], start: Weights | None = None
    ) -> Weights:
        trainer = Trainer(replace(recipe, steps=self.steps or recipe.steps), targets, self.device, start)
        self.work_through(name, trainer)
        subjects = {each.stack.subject for each in targets}.union(start.subjects if start else ())
        return Weights.of_unet(trainer.network, tuple(sorted(subjects)))
