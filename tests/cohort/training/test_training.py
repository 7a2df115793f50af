from dataclasses import replace

import numpy as np
import pytest
import torch

import cohort
from cohort.pipeline.model_files import MODELS, SHIPPED
from cohort.pipeline.models import read_weights
from cohort.storage.inputs import nifti
from cohort.storage.inputs.labelled import is_held_out, training_stacks
from cohort.storage.inputs.pack import read_pack
from cohort.synthetic.phantom import Phantom
from cohort.training import training_run
from cohort.training.batches import Batch
from cohort.training.losses import overlap_loss
from cohort.training.unet_trainer import Trainer


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """One subject, apex first, with labels in two of its four frames."""
    folder = tmp_path_factory.mktemp("labelled") / "own"
    folder.mkdir()
    cine, masks = Phantom.random(5).image(4)
    masks[:, 2:] = 0
    for name, pixels in (("sa", cine.pixels), ("label_sa", masks)):
        nifti.write_nifti(folder / f"{name}.nii.gz", replace(cine, pixels=pixels[::-1]))
    return folder.parent


def test_own_labels_are_turned_base_first_and_survive_packing(labelled, tmp_path):
    masks = Phantom.random(5).image(4)[1]
    stacks, packed = training_stacks(labelled), read_pack(cohort.pack(labelled, tmp_path / "slices.npz"))
    np.testing.assert_array_equal([stack.masks for stack in stacks], masks[:, :2].swapaxes(0, 1))
    assert [stack.masks.sum() for stack in packed] == [stack.masks.sum() for stack in stacks]


def test_a_resumed_training_equals_an_unbroken_one(labelled, tmp_path, monkeypatch):
    def interrupted(trainer):
        if trainer.steps_done == 3:
            raise KeyboardInterrupt
        return step(trainer)

    step, options = Trainer.step, {"steps": 5, "device": "cpu"}
    monkeypatch.setattr(training_run, "CHECKPOINT_STEPS", 2)
    unbroken = cohort.train("locator", labelled, tmp_path / "a", **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        cohort.train("locator", labelled, tmp_path / "b", **options)
    with pytest.raises(cohort.UsageError, match="another number of steps"):
        cohort.train("locator", labelled, tmp_path / "b", steps=6)
    assert cohort.train("locator", labelled, tmp_path / "b", **options).read_bytes() == unbroken.read_bytes()
    assert "own" in read_weights(unbroken).subjects


def test_a_training_that_diverges_writes_no_weights(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda trainer: setattr(trainer, "steps_done", 1) or np.nan)
    with pytest.raises(cohort.UsageError, match="diverged"):
        cohort.train("locator", labelled, tmp_path, steps=1, device="cpu")
    assert not list(tmp_path.rglob("*.safetensors"))


def test_fine_tuning_starts_from_the_shipped_segmenter(labelled, tmp_path):
    tuned = read_weights(cohort.train("segmenter", labelled, tmp_path, steps=2, fine_tune=True))
    shipped = read_weights(SHIPPED / "segmenter.safetensors")
    for name in ("fast.head.weight", "fine.head.weight"):
        assert 0 < (tuned.tensors[name] - shipped.tensors[name]).abs().max() < 0.01
    assert {"own", "patient001"} <= set(tuned.subjects) and tuned.about == shipped.about


def test_an_undrawn_structure_is_not_punished():
    shares = torch.zeros(1, 4, 4, 4)
    shares[:, 0] = 1
    says_rv = torch.zeros(1, 4, 4, 4)
    says_rv[:, 3] = 30
    losses = [
        overlap_loss(
            says_rv,
            Batch(
                shares,
                torch.tensor([[True, True, True, drawn]]),
                torch.ones(1, 1, 4, 4),
                None,
                None,
                None,
            ),
        )
        for drawn in (False, True)
    ]
    assert losses[0] < 1e-3 and losses[1] > 10


def test_evaluate_scores_own_labels(labelled):
    evaluation = cohort.evaluate(labelled, parts=[])
    assert evaluation.tables["segmentation"].loc["lv_dice", "mean"] > 0.9
    assert evaluation.tables["segmentation"].loc["lv_edv_ml_absolute_error", "mean"] < 10


@pytest.mark.parametrize("model", MODELS)
def test_shipped_weights_saw_no_validation_subject(model):
    subjects = read_weights(SHIPPED / f"{model}.safetensors").subjects
    assert {"patient001", "bowl001"} & set(subjects) and not any(map(is_held_out, subjects))
    assert is_held_out("patient005") and is_held_out("SC-HF-I-01")
