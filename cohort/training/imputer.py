"""`cohort train imputer`."""

import torch
from safetensors.torch import load_file

from cohort.kernels.completion.generator import Discriminator, Generator
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.storage.errors import UsageError
from cohort.training.generator_trainer import STAGE_STEPS, Perception, StageTrainer
from cohort.training.training_run import TrainingRun, subjects_of

VGG16 = "timm/vgg16.tv_in1k"


def download_perception() -> Perception:
    """From Hugging Face, or its cache. It serves training only, and no part of it is shipped."""
    from huggingface_hub import hf_hub_download

    try:
        return Perception(load_file(hf_hub_download(VGG16, "model.safetensors")))
    except OSError as error:
        raise UsageError(f"training the imputer needs {VGG16} from huggingface.co: {error}") from error


def train_imputer(training: TrainingRun) -> Weights:
    torch.manual_seed(0)
    stacks = [stack for stack in training.stacks if stack.drawn.all()]
    critic, perception = Discriminator().to(training.device), download_perception().to(training.device)
    stages: list[Generator] = []
    tensors: dict[str, torch.Tensor] = {}
    for index, steps in enumerate(STAGE_STEPS):
        trainer = StageTrainer(stages, critic, perception, stacks, training.steps or steps)
        training.work_through(f"imputer{index}", trainer)
        stages.append(trainer.generator)
        tensors |= prefixed(str(index), trainer.generator.state_dict())
    return Weights(tensors, subjects_of(stacks))
