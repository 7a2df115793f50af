"""Models that users trained with release 0.1.0 load, and complete a stack as they did then."""

import json

import numpy as np
import pytest
import torch

from cohort.kernels.completion import impute
from cohort.kernels.completion.complete import complete
from cohort.kernels.completion.coverage import load_coverage
from cohort.kernels.completion.impute import Cascade
from cohort.kernels.completion.shortfall import Landmarks
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.pipeline.models import read_weights
from tests.fixtures.format_1_completion import FOLDER, short_stack, summary, with_kernels

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def coverage():
    return load_coverage(with_kernels(read_weights(FOLDER / "coverage.safetensors")), CPU)


@pytest.fixture(scope="module")
def cascade():
    return Cascade.from_weights(with_kernels(read_weights(FOLDER / "imputer.safetensors")), CPU)


@pytest.fixture(scope="module")
def heart():
    return Heart.of(*short_stack(), Orientation((), False))


def test_they_give_what_release_0_1_0_gave(heart, coverage, cascade, monkeypatch):
    monkeypatch.setattr(impute, "with_detail", lambda drawn, *_: drawn)  # It added none.
    completion = complete(heart, coverage, cascade, Landmarks())
    found = summary(completion, {end: each.chance for end, each in completion.shortfalls.items()})
    expected = json.loads((FOLDER / "expected.json").read_text())
    assert found["added"] == expected["added"]
    assert found["chances"] == pytest.approx(expected["chances"], abs=1e-4)
    np.testing.assert_allclose(found["volumes_ml"], expected["volumes_ml"], rtol=2e-3)
    np.testing.assert_allclose(found["brightness"], expected["brightness"], rtol=2e-3)


def test_either_works_beside_a_shipped_model(heart, coverage, cascade, models):
    for pair in ((coverage, models.cascade), (models.coverage, cascade)):
        completion = complete(heart, *pair, Landmarks())
        assert completion.limits.upper["lv_edv_ml"] > completion.heart.lv_curve.max() > heart.lv_curve.max()
