"""A real heart through its whole beat, with the atria in view."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Label
from cohort.pipeline.model_files import weights_path
from cohort.pipeline.models import read_weights
from cohort.storage.inputs.discovery import discover
from cohort.synthetic.phantom import Phantom


def segmented(cine, models):
    cine = Cutout.of(cine).cine()
    return segment(cine, locate(cine, models.locator), models.segmenter)


@pytest.fixture(scope="module")
def cine(data):
    (source,) = discover([data / "sunnybrook/studies/SCD0000201.zip"]).sources
    return source.read().short_axis


@pytest.fixture(scope="module")
def found(cine, models):
    return segmented(cine, models)


def test_a_later_start_with_padding_and_another_scale_gives_the_same_curves(cine, found, models):
    pixels = 2.7 * np.pad(np.roll(cine.pixels, -7, 1), [(0, 0), (0, 0), (37, 0), (0, 61)])
    again = segmented(replace(cine, pixels=pixels), models).heart.volumes_ml
    np.testing.assert_allclose(np.roll(again, 7, 0)[:, 1:], found.heart.volumes_ml[:, 1:], rtol=0.005)


def test_each_cavity_is_one_shape_without_holes_and_the_lv_has_no_gap(found):
    for image in found.masks.reshape(-1, *found.masks.shape[2:]):
        for cavity in (image == Label.LV, image == Label.RV):
            assert ndimage.label(cavity)[1] <= 1 and (ndimage.binary_fill_holes(cavity) == cavity).all()
    for has_lv in (found.masks == Label.LV).any((2, 3)).T:
        assert ndimage.label(has_lv)[1] == 1


@pytest.mark.parametrize("label", [Label.LV, Label.RV])
def test_no_frame_stands_out_of_its_curve(found, label):
    """A basal slice holds a sixth of the ventricle, so one that came and went would show."""
    curve_ml = found.heart.volumes_ml[:, label]
    between_neighbours_ml = (np.roll(curve_ml, 1) + np.roll(curve_ml, -1)) / 2
    assert np.abs(curve_ml - between_neighbours_ml).max() < 0.05 * curve_ml.max()


def test_a_segmenter_of_model_format_1_ends_the_ventricles_where_its_outlines_do(models):
    """Both its networks have labels alone for outputs, as the fine one still has."""
    network = read_weights(weights_path(None, "segmenter")).part("fine")
    old = Segmenter.from_weights(Weights.of_parts(fast=network, fine=network), torch.device("cpu"), "float32")
    phantom = Phantom.random(3)
    found = segmented(phantom.image(2)[0], replace(models, segmenter=old))
    assert not old.finds_valves and (found.shares == 1).all()
    assert found.heart.volumes_ml[0, Label.LV] == pytest.approx(phantom.volumes_ml(0)[Label.LV], rel=0.05)
