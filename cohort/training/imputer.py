"""`cohort train imputer`."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from safetensors.torch import load_file

from cohort.kernels.completion.generator import Generator
from cohort.kernels.completion.upright import upright_axes
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.values import Array
from cohort.storage.errors import UsageError
from cohort.training.critics import Discriminator, Perception
from cohort.training.generator_trainer import DESIGN, STAGE_STEPS, StageTrainer
from cohort.training.slice_levels import Levelled, levelled_subjects, names_of
from cohort.training.slice_runs import SliceBank
from cohort.training.training_run import TrainingRun

VGG16 = "timm/vgg16.tv_in1k"


def download_perception() -> Perception:
    """From Hugging Face, or its cache. It serves training only, and no part of it is shipped."""
    from huggingface_hub import hf_hub_download

    try:
        return Perception(load_file(hf_hub_download(VGG16, "model.safetensors")))
    except OSError as error:
        raise UsageError(f"training the imputer needs {VGG16} from huggingface.co: {error}") from error


def stored_small(stage: Generator) -> dict[str, torch.Tensor]:
    """The kernels in 16 bits, which halves the file."""
    return {name: value.half() if value.ndim > 1 else value for name, value in stage.state_dict().items()}


def subjects_axes(subjects: Sequence[Levelled], handedness: Array) -> torch.Tensor:
    hearts = (Heart.of(each.subject.cine, each.subject.masks, Orientation((), False)) for each in subjects)
    return torch.tensor(np.array([upright_axes(heart, handedness) for heart in hearts]), dtype=torch.float32)


def train_imputer(training: TrainingRun) -> Weights:
    perception, subjects = download_perception().to(training.device), levelled_subjects(training)
    torch.manual_seed(0)
    critic, bank = Discriminator().to(training.device), SliceBank(subjects, training.device)
    handedness = training.trained("shape").tensors["handedness"]
    axes, tensors = subjects_axes(subjects, handedness.numpy()), {"handedness": handedness}
    stages: list[Generator] = []
    for index, steps in enumerate(STAGE_STEPS):
        trainer = StageTrainer(stages, critic, perception, bank, axes, training.steps or steps)
        training.work_through(f"imputer{index}", trainer)
        stages.append(trainer.generator)
        tensors |= prefixed(str(index), stored_small(trainer.generator))
    return Weights(tensors, names_of(subjects), {"design": asdict(DESIGN)})
