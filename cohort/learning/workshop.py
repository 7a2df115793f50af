"""One call of `cohort train`: its data, its folder, and training that survives being stopped."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from tqdm import tqdm

from cohort.kernels.training import Recipe, Trainer
from cohort.kernels.values import LabelledStack
from cohort.kernels.weights import Trained
from cohort.storage.errors import UsageError
from cohort.storage.files import replacing

CHECKPOINT_STEPS = 500


class Resumable(Protocol):
    steps_done: int

    def step(self) -> float: ...
    def state(self) -> dict[str, Any]: ...
    def restore(self, state: dict[str, Any]) -> None: ...


def subjects_of(stacks: Sequence[LabelledStack]) -> tuple[str, ...]:
    return tuple(sorted({stack.subject for stack in stacks}))


@dataclass(frozen=True)
class Workshop:
    """`steps`, if set, replaces the length of each network's schedule."""

    stacks: list[LabelledStack]
    folder: Path
    device: torch.device
    steps: int | None
    progress: bool

    def work_through(self, name: str, trainer: Resumable, steps: int) -> None:
        """Take `trainer` to `steps`, from the checkpoint called `name` if there is one."""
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
                bar.set_postfix(loss=np.mean(losses))
                with replacing(checkpoint) as draft:
                    torch.save(trainer.state() | {"job": job}, draft)

    def unet(self, name: str, recipe: Recipe, stacks: Sequence[LabelledStack]) -> Trained:
        recipe = replace(recipe, steps=self.steps or recipe.steps)
        trainer = Trainer(recipe, stacks, self.device)
        self.work_through(name, trainer, recipe.steps)
        return Trained(trainer.network, subjects_of(stacks))
