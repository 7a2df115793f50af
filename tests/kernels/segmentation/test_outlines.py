import numpy as np
import pytest
from scipy import ndimage

from cohort.kernels.segmentation.outlines import clean_up, whole_shapes
from cohort.synthetic.phantom import Phantom


@pytest.fixture
def masks():
    return Phantom.random(0).image(2)[1]


@pytest.mark.parametrize("seed", range(30))
def test_any_damage_leaves_one_shape_for_each_structure_and_no_hole(seed):
    rng, labels = np.random.default_rng(seed), Phantom.random(0).labels(0, 30, *np.ogrid[-80:80:2, -80:80:2])
    for label in range(4):
        labels[ndimage.gaussian_filter(rng.normal(size=labels.shape), 2) > 0.24] = label
    whole = whole_shapes(labels)
    for inside in ([1], [1, 2], [3]):
        region = np.isin(whole, inside)
        assert ndimage.label(region)[1] == 1 and (ndimage.binary_fill_holes(region) == region).all()
    assert ndimage.label(whole == 2)[1] == 1


def test_whole_shapes_are_left_as_they_are(masks):
    assert not clean_up(masks[:6]).any()


def test_a_speck_beyond_the_apex_goes_but_half_a_heart_beyond_a_gap_stays(masks):
    masks[3], masks[-1, :, 5:9, 5:9] = 0, 1
    before = masks.copy()
    changed = clean_up(masks)
    assert not masks[-1].any() and (changed[-1] == 16).all()
    np.testing.assert_array_equal(masks[:6], before[:6])
