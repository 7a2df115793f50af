"""Making labels, and tuning and scoring the long-axis networks on them."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import cohort
from cohort.kernels.long_axis.labels import Chamber
from cohort.pipeline.model_files import SHIPPED
from cohort.pipeline.models import read_weights
from cohort.storage.errors import UsageError
from cohort.storage.inputs.labelled import is_held_out
from cohort.storage.inputs.long_axis_masks import labelled_views
from cohort.storage.inputs.nifti import write_nifti
from cohort.training import atrial_labels
from tests.phantom_visits import view


def write_labelled(folder, seed):
    cine, masks = view("4ch", seed)
    folder.mkdir(parents=True)
    for name, pixels in (("la_4ch", cine.pixels), ("label_la_4ch", masks[None])):
        write_nifti(folder / f"{name}.nii.gz", replace(cine, pixels=pixels[:, [0, 5]], time_ms=None))


def test_tuned_weights_know_their_subjects_and_are_scored_on_the_others(tmp_path):
    write_labelled(tmp_path / "data/training/first", 0)
    write_labelled(tmp_path / "data/testing/second", 1)
    models = tmp_path / "models"
    path = cohort.train(
        "long_axis", tmp_path / "data/training", models, steps=2, fine_tune=True, progress=False
    )
    tuned, shipped = read_weights(path), read_weights(SHIPPED / path.name)
    assert set(tuned.subjects) == {"first", *shipped.subjects}
    assert not torch.equal(tuned.tensors["outliner.head.weight"], shipped.tensors["outliner.head.weight"])

    evaluation = cohort.evaluate(tmp_path / "data", models=models)
    assert evaluation.seen_in_training == 1 and list(evaluation.subjects["subject_id"]) == ["second"]
    means = evaluation.tables["long_axis"].loc["4ch", "mean"]
    assert means["lv_dice"] > 0.9 and means["la_dice"] > 0.85 and means["mitral_hinge_error_mm"] < 3


def test_data_without_long_axis_labels_is_refused(tmp_path):
    with pytest.raises(UsageError, match="label_la_4ch"):
        cohort.train("long_axis", tmp_path, tmp_path / "models")


def test_no_validation_frame_was_prompted():
    frames = pd.read_csv(atrial_labels.PROMPTS, sep="\t", comment="#")["frame"]
    assert len(frames) > 400 and not any(is_held_out(frame.partition("_")[0]) for frame in frames)


def test_labels_are_made_again_from_the_prompts(data, tmp_path):
    def fills_its_boxes(crop, _points, boxes):
        x, y = atrial_labels.X, atrial_labels.Y
        return np.array([(x > a) & (y > b) & (x < c) & (y < d) for a, b, c, d in boxes], np.float32)

    with (
        zipfile.ZipFile(data / "bowl/four-chamber.zip") as whole,
        zipfile.ZipFile(tmp_path / "few.zip", "w") as few,
    ):
        for name in (name for name in whole.namelist() if name.startswith(("bowl001", "bowl005"))):
            few.writestr(name, whole.read(name))
    atrial_labels.write_labels(tmp_path / "few.zip", tmp_path, fills_its_boxes)
    (training,), (validation,) = (labelled_views(tmp_path / part) for part in ("training", "validation"))
    assert set(np.unique(training.masks)) == {0, *Chamber} and set(np.unique(validation.masks)) == {
        0,
        Chamber.LV,
    }
