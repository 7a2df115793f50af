"""`cohort train`: from labelled scans to a weights file, resumably."""

import os
from importlib import import_module
from pathlib import Path

import numpy as np

from cohort.kernels.values import Label, LabelledStack
from cohort.pipeline.devices import choose_device
from cohort.pipeline.model_files import MODELS, weights_path
from cohort.pipeline.models import read_weights
from cohort.storage.errors import UsageError, check_choice
from cohort.storage.inputs.pack import read_pack, write_pack
from cohort.storage.own_files import check_own, write_own
from cohort.synthetic.phantom import Phantom
from cohort.training.training_run import TrainingRun
from cohort.training.unets import train_locator, train_segmenter

UNETS = {"locator": train_locator, "segmenter": train_segmenter}
TUNABLE = (*UNETS, "long_axis")
# The demo's phantoms count from 0, so they stay unseen.
BARE_PHANTOM_SEEDS, WHOLE_PHANTOM_SEEDS = range(1000, 1004), range(1004, 1012)


def phantom_stacks() -> list[LabelledStack]:
    """A few phantoms, at ED and ES in turn, so that the network can measure the demo's."""
    stacks = []
    for phantom in [*map(Phantom.random, BARE_PHANTOM_SEEDS), *map(Phantom.whole, WHOLE_PHANTOM_SEEDS)]:
        seed, (cine, masks) = phantom.seed, phantom.image(frames=2)
        drawn, frame = np.ones((len(masks), len(Label)), bool), seed % 2
        spacings = cine.pixel_mm, cine.slice_spacing_mm
        stacks.append(
            LabelledStack(cine.pixels[:, frame], masks[:, frame], *spacings, drawn, f"phantom{seed}")
        )
    return stacks


def read_stacks(data: Path) -> list[LabelledStack]:
    if data.suffix == ".npz" and data.is_file():
        return read_pack(data)
    from cohort.storage.inputs.labelled import training_stacks  # Training from a pack needs no image readers.

    return training_stacks(data)


def pack(data: str | os.PathLike[str], file: str | os.PathLike[str]) -> Path:
    """Write the training scans as one small file of cropped slices, for `train`, and return its path.

    Args:
        data: A folder that holds labelled scans at any depth.
        file: Where to write. Its name ends in .npz.
    """
    if Path(file).suffix != ".npz":
        raise UsageError(f"a pack's name ends in .npz, unlike {file}")
    check_own(Path(file))
    write_pack(Path(file), read_stacks(Path(data)))
    return Path(file)


def train(
    model: str,
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    steps: int | None = None,
    fine_tune: bool = False,
    device: str = "auto",
    progress: bool = True,
) -> Path:
    """Train one of the models, and return its weights file. Called again, it goes on from its checkpoint.

    Args:
        model: Which one; docs/training.md lists them.
        data: A folder that holds labelled scans at any depth, or a file from `pack`.
        out: The folder for the weights and the checkpoints.
        steps: How many steps each network is trained for. The default is as many as the shipped model had.
        fine_tune: Start from the shipped weights.
        device: "cpu", "cuda", or "auto" for CUDA where torch can use a GPU.
        progress: Show a progress bar.
    """
    check_choice("model", model, MODELS)
    if fine_tune and model not in TUNABLE:
        raise UsageError(f"only these can be fine-tuned: {', '.join(TUNABLE)}")
    if steps is not None and steps < 1:
        raise UsageError("steps must be 1 or more")
    check_own(weights := Path(out) / f"{model}.safetensors")
    stacks = [] if model == "long_axis" else read_stacks(Path(data)) + phantom_stacks()
    training = TrainingRun(stacks, Path(out), choose_device(device), steps, progress)
    start = read_weights(weights_path(None, model)) if fine_tune else None
    if model in UNETS:
        trained = UNETS[model](training, start)
    elif model == "long_axis":
        from cohort.training.long_axis import train_long_axis  # It needs the image readers; a pack doesn't.

        trained = train_long_axis(Path(data), training, start)
    else:
        # Imported by name, so that the networks train where scikit-learn isn't installed.
        try:
            trainer = getattr(import_module(f"cohort.training.{model}"), f"train_{model}")
        except ModuleNotFoundError as error:
            raise UsageError(f"training the {model} model needs cohort's `train` extra ({error})") from error
        trained = trainer(training)
    write_own(weights, trained.to_bytes())
    return weights
