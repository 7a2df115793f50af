"""`cohort train coverage` and `cohort train imputer`, for a few steps on phantoms.

The true masks stand in for the segmenters', which would take minutes to train and to run.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

import cohort
from cohort.kernels.completion.complete import complete
from cohort.kernels.completion.coverage import load_coverage
from cohort.kernels.completion.impute import Cascade
from cohort.kernels.completion.shortfall import ED, Landmarks
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.values import Label, LabelledStack
from cohort.pipeline.models import read_weights
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.inputs.pack import read_pack, write_pack
from cohort.synthetic.cuts import cut
from cohort.synthetic.phantom import Phantom
from cohort.training import coverage, cut_stacks, detector_trainer, generator_trainer, imputer, slice_levels
from cohort.training.critics import VGG_BLOCKS, Perception
from cohort.training.crossfit import Subject, whole_subjects
from cohort.training.slice_runs import Runs, RunShape, SliceBank

CPU, AS_IT_IS = torch.device("cpu"), Orientation((), False)
BRIGHTNESS_PER_LABEL = 100


def painted(seed):
    """A phantom whose brightness tells its labels."""
    cine, masks = Phantom.random(seed).image(frames=2)
    return replace(cine, pixels=BRIGHTNESS_PER_LABEL * masks.astype(np.int16)), masks


def read_off_labels(cine, *_):
    return Segmentation.of_masks(cine, (cine.pixels // BRIGHTNESS_PER_LABEL).astype(np.uint8), AS_IT_IS)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Ten subjects, of which the last three have only the LV cavity drawn."""
    root = tmp_path_factory.mktemp("labelled")
    for seed in range(10):
        (folder := root / f"own{seed}").mkdir()
        cine, masks = painted(seed)
        write_nifti(folder / "sa.nii.gz", cine)
        drawn = masks if seed < 7 else masks * (masks == Label.LV)
        write_nifti(folder / "label_sa.nii.gz", replace(cine, pixels=drawn))
    return root


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for module in (slice_levels, cut_stacks):
        monkeypatch.setattr(module, "segment", read_off_labels)
        monkeypatch.setattr(module, "locate_base_first", lambda *_: None)
    monkeypatch.setattr(slice_levels, "phantom_subjects", list)
    monkeypatch.setattr(
        coverage,
        "cross_fitted",
        lambda training, labels: [(each, None) for each in whole_subjects(training.stacks, labels)],
    )
    monkeypatch.setattr(detector_trainer, "BATCH_SIZE", 2)
    monkeypatch.setattr(generator_trainer, "BATCH_SIZE", 2)


def unseen_heart(kept):
    cine, masks = painted(20)
    return Heart.of(cut(cine, kept), masks[kept], AS_IT_IS)


def test_a_trained_coverage_model_completes_an_unseen_heart(labelled, models, tmp_path):
    weights = read_weights(cohort.train("coverage", labelled, tmp_path, steps=2, device="cpu"))
    assert weights.subjects == tuple(f"own{seed}" for seed in range(10))
    whole, short = unseen_heart(slice(0, 11)), unseen_heart(slice(0, 6))
    completion = complete(short, load_coverage(weights, CPU), models.cascade, Landmarks())
    lost_ml, error_ml = (whole.lv_curve.max() - heart.lv_curve.max() for heart in (short, completion.heart))
    assert completion.added["apex"] in (2, 3) and abs(error_ml) < lost_ml / 4


def test_too_few_usable_subjects_are_refused(labelled, tmp_path, monkeypatch):
    """As when the half segmenters were trained for too few steps to find a heart."""

    def finds_nothing(cine, *_):
        return read_off_labels(replace(cine, pixels=0 * cine.pixels))

    monkeypatch.setattr(cut_stacks, "segment", finds_nothing)
    with pytest.raises(cohort.UsageError, match="too few"):
        cohort.train("coverage", labelled, tmp_path, steps=1, device="cpu")


def random_perception():
    torch.manual_seed(0)
    weights, place = {}, 0
    for widths in VGG_BLOCKS:
        for inputs, outputs in pairwise(widths):
            layer = torch.nn.Conv2d(inputs, outputs, 3)
            weights |= layer.state_dict(prefix=f"features.{place}.")
            place += 2
        place += 1
    return Perception(weights)


def test_each_stage_of_a_trained_imputer_is_tuned_from_the_one_before(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(imputer, "download_perception", random_perception)
    monkeypatch.setattr(generator_trainer, "PERCEPTUAL_BATCH", 1)
    weights = read_weights(cohort.train("imputer", labelled, tmp_path, steps=1, device="cpu"))
    heads = torch.stack([weights.tensors[f"{stage}.head.weight"].float() for stage in range(3)])
    changes = heads.diff(dim=0).abs().amax((1, 2, 3, 4))
    assert ((changes > 0) & (changes < 0.002)).all()
    assert len(Cascade.from_weights(weights, CPU).stages) == 3 and "own9" in weights.subjects


def test_runs_go_outward_and_know_their_levels():
    """A phantom's base lies half-way between its first two slices, so the second holds one spacing of LV."""
    subject = slice_levels.levelled(Subject("own", *painted(0), group=0), None, None)
    np.testing.assert_allclose(subject.levels_mm[0, :4, ED], [0, 10, 20, 30])
    runs = Runs(SliceBank([subject], CPU), RunShape(drawn=1, levels_mm=(0, 25))).all
    outward = torch.where(runs.is_apex > 0, 1, -1) * runs.spacing_mm / 10
    assert set(runs.is_apex.tolist()) == {0, 1} and (runs.slices.diff() == outward[:, None]).all()
    np.testing.assert_allclose(
        runs.levels_mm[..., ED].diff(), -runs.spacing_mm[:, None].expand(-1, 3), atol=1e-4
    )


def test_labels_that_the_segmenter_contradicts_are_left_out():
    cine, masks = painted(0)
    cavity = masks * (masks == Label.LV)
    taught = slice_levels.levelled(Subject("own", cine, cavity, 0), None, None)
    np.testing.assert_array_equal(taught.subject.masks, masks)
    assert slice_levels.levelled(Subject("own", cine, np.roll(cavity, 20, 2), 0), None, None) is None


def test_a_pack_keeps_each_subjects_frames_aligned(tmp_path):
    masks = np.zeros((2, 4, 200, 200), np.uint8)
    masks[0, :, 20:60, 80:120] = masks[1, :, 20:40, 80:100] = Label.LV
    drawn = np.ones((4, len(Label)), bool)
    stacks = [LabelledStack(frame, frame, (1.5, 1.5), 10.0, drawn, "own") for frame in masks]
    write_pack(tmp_path / "own.npz", stacks)
    ed, es = (stack.masks for stack in read_pack(tmp_path / "own.npz"))
    assert ed.shape == es.shape and (np.argwhere(ed)[0] == np.argwhere(es)[0]).all()
