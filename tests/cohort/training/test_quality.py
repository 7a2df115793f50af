from dataclasses import replace

import numpy as np
import pytest

import cohort
from cohort.kernels.quality.judge import Judge
from cohort.kernels.values import Finding
from cohort.pipeline.models import read_weights
from cohort.storage.inputs import nifti
from cohort.synthetic.phantom import Phantom
from cohort.training.quality import fitted_forest
from cohort.training.quality_examples import FAILED, SOUND, Example


def examples(count, error, blur, doubts=()):
    rng = np.random.default_rng(count)
    return [
        Example(
            f"subject{index % 10}", "kind", {"blur": rng.normal(blur), "luck": rng.random()}, doubts, error
        )
        for index in range(count)
    ]


def test_the_forest_learns_what_tells_failures_from_sound_results():
    weights = fitted_forest(examples(200, SOUND, blur=0) + examples(100, FAILED, blur=6))
    judge = Judge.from_weights(weights)
    assert judge.score({"blur": 6}) < judge.threshold < judge.score({"blur": 0})
    assert weights.about["figures"]["caught_pct"] > 95 and weights.about["figures"]["sound_flagged_pct"] < 5


def test_a_scan_that_is_spoilt_or_doubted_but_right_teaches_nothing():
    neither = examples(30, 0.1, blur=6) + examples(20, SOUND, blur=6, doubts=[Finding("noisy image")])
    with pytest.raises(cohort.UsageError, match="sound and failed segmentations"):
        fitted_forest(examples(100, FAILED, blur=6) + neither)


def test_training_from_labelled_scans(tmp_path):
    names = [f"own{seed}" for seed in range(10)]
    scans = {name: Phantom.random(seed).image(2) for seed, name in enumerate(names)}
    cine, masks = scans["own0"]
    scans["own0-brighter"] = replace(cine, pixels=2 * cine.pixels), masks
    scans["own0-one-phase"] = replace(cine, pixels=cine.pixels[:, [0, 0]]), masks
    for name, (cine, masks) in scans.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for file, pixels in (("sa", cine.pixels), ("label_sa", masks)):
            nifti.write_nifti(tmp_path / "data" / name / f"{file}.nii.gz", replace(cine, pixels=pixels))

    weights = read_weights(cohort.train("quality", tmp_path / "data", tmp_path, steps=7, progress=False))
    judge = Judge.from_weights(weights)
    assert list(weights.subjects) == names and weights.about["figures"]["caught_pct"] > 50
    assert weights.about["figures"]["real_failures"] == 1
    assert judge.score(judge.usual) > judge.threshold
