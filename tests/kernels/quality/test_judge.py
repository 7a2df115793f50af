import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.quality.assess import assess
from cohort.kernels.quality.features import features_of
from cohort.kernels.quality.forest import Forest
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.quality.judge import Judge
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.synthetic.phantom import Phantom

# Where release 0.1.0 put these among its 79 features.
FORMAT_1_PLACES = {
    "endo_brightness_at_-6_mm": 0,
    "epi_low_drop_across_contour": 27,
    "rv_share_of_slope_far_outside": 50,
    "endo_distance_from_model_mm": 51,
    "es_rv_share_of_slices": 63,
    "muscle_at_es_over_ed": 75,
    "lv_less_rv_ejection": 76,
    "close_calls_at_cavity_edge": 78,
}

# What that release's forests read, with its values for the true masks of a phantom. None where weights decide.
RELEASE_0_2_0 = json.loads((Path(__file__).parents[2] / "fixtures/quality_features_0_2_0.json").read_text())


def stored(classifier, **about):
    tensors = prefixed("forest", vars(Forest.of(classifier)))
    return Judge.from_weights(Weights.from_bytes(Weights(tensors, (), {"threshold": 0.5} | about).to_bytes()))


def test_a_stored_forest_scores_as_scikit_learn_does():
    values = np.random.default_rng(0).normal(size=(60, 3))
    classifier = RandomForestClassifier(5, random_state=0).fit(values, values[:, 0] > values[:, 2])
    judge = stored(classifier, features={"c": 0, "a": 0, "b": 0})
    scores = [judge.score({"a": a, "b": b, "c": c, "unknown to it": 1}) for c, a, b in values]
    np.testing.assert_allclose(scores, classifier.predict_proba(values)[:, 1], atol=1e-6)


@pytest.fixture(scope="module")
def features(models):
    found = Segmentation.of_masks(*Phantom.random(0).image(2), Orientation((), False))
    return features_of(Inspection.of(found, tuple(range(len(found.masks)))), models.shape, with_model=True)


@pytest.mark.parametrize(("name", "place"), FORMAT_1_PLACES.items())
def test_a_model_in_format_1_finds_its_features_by_place(features, name, place):
    values = np.zeros((2, 79))
    values[1, place] = 100
    classifier = RandomForestClassifier(1, bootstrap=False).fit(values, [True, False])
    judge = stored(classifier, usual_uncertainty=[0.1, 0.1])
    assert judge.reads_shape_model
    assert (judge.score(features), judge.score(features | {name: 100})) == (1, 0)


def test_the_features_of_release_0_2_0_keep_their_meaning(features):
    then = {name: value for name, value in RELEASE_0_2_0.items() if value is not None}
    assert {name: features[name] for name in then} == pytest.approx(then, rel=0.01, abs=0.002)


def test_a_forest_of_release_0_2_0_finds_all_its_features(models):
    cine, _ = Phantom.random(0).image(2)
    found = segment(cine, locate(cine, models.locator), models.segmenter)
    numbers = tuple(range(len(found.masks)))
    measured = features_of(Inspection.of(found, numbers), models.shape, with_model=True)
    sound = np.array([measured[name] for name in RELEASE_0_2_0])
    classifier = RandomForestClassifier(100, bootstrap=False, max_features=1, random_state=0)
    classifier.fit([sound, sound + 1], [True, False])
    # A feature that went missing would be read as its usual value, which here is a failure's.
    judge = stored(classifier, features=dict(zip(RELEASE_0_2_0, (sound + 1).tolist(), strict=True)))
    assert (assess(found, numbers, judge, models.shape).score, judge.score({})) == (1, 0)
