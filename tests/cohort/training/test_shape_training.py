"""Building the shape model from labelled hearts."""

import numpy as np
import pytest

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.networks.weights import Weights
from cohort.kernels.shape.fit import ShapeKit, fit_heart
from cohort.kernels.shape.function import mesh_volumes_ml
from cohort.kernels.shape.template import ENDO, enclosed_ml, plain_shape
from cohort.kernels.values import Label
from cohort.synthetic.phantom import Phantom
from cohort.training import shape
from cohort.training.crossfit import Subject


def test_a_model_of_ten_phantoms_fits_an_unseen_one(monkeypatch):
    monkeypatch.setattr(shape, "BOUNDS_SD", (3.0,))
    monkeypatch.setattr(shape, "SPREADS_MM", (7.0,))
    monkeypatch.setattr(shape, "RESIDUALS_MM", (3.0,))
    monkeypatch.setattr(shape, "PROFILE_SAMPLES", (7,))
    subjects = [Subject(f"heart {seed}", *Phantom.random(seed).image(2), seed) for seed in range(1, 11)]
    trained = shape.learn_shape(subjects, [each.masks for each in subjects[:: shape.TUNING_SHARE]])
    weights = Weights.from_bytes(trained.to_bytes())
    assert weights.subjects == tuple(each.name for each in subjects)

    kit, unseen = ShapeKit.from_weights(weights), Phantom.random(0)
    assert len(kit.fitter.model.modes) > 0
    # Half of the shapes are of ES, so their mean cavity is smaller than that of the template they started from.
    assert enclosed_ml(kit.fitter.model.mean[ENDO]) < 0.95 * enclosed_ml(plain_shape()[ENDO])
    fit = fit_heart(Heart.of(*unseen.image(2), Orientation((), False)), (), kit)
    true_ml = [unseen.volumes_ml(contraction)[Label.LV] for contraction in (0, 1)]
    assert mesh_volumes_ml(fit.vertices)[:, Label.LV] == pytest.approx(np.array(true_ml), rel=0.05)
