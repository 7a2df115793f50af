"""`cohort train long_axis`: the finder and the outliner, from labelled long-axis frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cohort.kernels.long_axis.labels import Chamber, LabelledFrame
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import LabelledStack
from cohort.storage.errors import UsageError
from cohort.storage.inputs.labelled import is_held_out
from cohort.storage.inputs.long_axis_masks import labelled_views
from cohort.training.long_axis_batches import Pool
from cohort.training.long_axis_trainer import FINDER, OUTLINER, LongAxisTrainer
from cohort.training.training_run import TrainingRun

TUNING_STEPS, TUNING_RATE = 1000, 1e-3


def labelled_frames(data: Path) -> list[LabelledFrame]:
    frames = [
        LabelledFrame(
            view.cine.pixels[0, frame], view.masks[frame], view.cine.pixel_mm, view.kind, view.subject
        )
        for view in labelled_views(data)
        if not is_held_out(view.subject)
        for frame in view.drawn_frames
    ]
    if not frames:
        raise UsageError(f"no training frame under {data} has an LV cavity, labelled {Chamber.LV.value}")
    return frames


def train_long_axis(data: Path, training: TrainingRun, start: Weights | None) -> Weights:
    """From nothing, or fine-tuned from `start`. The weights are kept in half precision, to halve the file."""
    frames = labelled_frames(data)
    # A checkpoint knows its data by the masks of the run's stacks.
    stacks = [
        LabelledStack(
            frame.image[None], frame.mask[None], frame.pixel_mm, 1, np.ones((1, 1), bool), frame.subject
        )
        for frame in frames
    ]
    training, pool, parts = replace(training, stacks=stacks), Pool.of(frames), {}
    subjects = tuple({frame.subject for frame in frames} | set(start.subjects if start else ()))
    for name, recipe in (("finder", FINDER), ("outliner", OUTLINER)):
        if start:
            recipe = replace(recipe, steps=TUNING_STEPS, peak_rate=TUNING_RATE)
        recipe = replace(recipe, steps=training.steps or recipe.steps)
        trainer = LongAxisTrainer(recipe, pool, training.device, start.part(name) if start else None)
        training.work_through(f"long_axis_{name}", trainer)
        parts[name] = Weights.of_unet(trainer.network.half(), subjects)
    return Weights.of_parts(**parts)
