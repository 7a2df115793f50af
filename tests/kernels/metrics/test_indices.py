import numpy as np
import pytest

from cohort.kernels.metrics.indices import (
    global_indices,
    index_intervals,
    mask_volumes_ml,
)
from cohort.kernels.metrics.overlap import contour_distances_mm, dice
from cohort.kernels.values import Cine, Label, VisitError
from cohort.synthetic.phantom import Phantom


def test_indices_by_hand():
    # The RV is largest in frame 0, but follows the LV's frames.
    volumes = np.array([[0, 140, 99, 170], [0, 60, 104, 80], [0, 150, 100, 160]], float)
    assert global_indices(volumes, 60) == pytest.approx(
        {"ed_frame": 2, "es_frame": 1, "heart_rate_bpm": 60, "lv_mass_g": 105}
        | {"lv_edv_ml": 150, "lv_esv_ml": 60, "lv_sv_ml": 90, "lv_ef_pct": 60, "lv_co_l_per_min": 5.4}
        | {"rv_edv_ml": 160, "rv_esv_ml": 80, "rv_sv_ml": 80, "rv_ef_pct": 50, "rv_co_l_per_min": 4.8}
    )


def test_what_is_not_there_is_null_or_an_error_and_never_zero():
    indices = global_indices(np.array([[0, 150, 100, 0], [0, 60, 100, 0]], float), None)
    assert indices["rv_edv_ml"] is indices["rv_ef_pct"] is indices["lv_co_l_per_min"] is None
    with pytest.raises(VisitError, match="no heart"):
        global_indices(np.zeros((2, 4)), 60)


def test_a_slice_stands_for_half_of_each_gap_but_not_for_a_lost_slice():
    masks = np.ones((4, 1, 10, 10), np.uint8)
    for slice_mm, depth_mm in (([0.0, 10, 22, 32], 42), ([0.0, 10, 30, 40], 40)):
        cine = Cine(masks, (2.0, 1.0), np.array(slice_mm), np.eye(4))
        assert mask_volumes_ml(masks, cine)[0, Label.LV] == pytest.approx(200 * depth_mm / 1000)


def test_intervals_follow_the_errors_but_never_go_under_what_was_acquired():
    whole = np.array([[0, 150, 100, 160], [0, 60, 100, 80]], float)
    errors = np.zeros((1001, 2, 3))
    errors[:, 0, 0] = np.linspace(-40, 40, 1001)
    lower, upper = index_intervals(whole, whole * 0.8, errors)
    assert (lower["lv_edv_ml"], upper["lv_edv_ml"], upper["lv_esv_ml"]) == pytest.approx((120, 188, 60))
    assert (lower["lv_ef_pct"], upper["lv_ef_pct"]) == pytest.approx((50, 100 * 128 / 188))


@pytest.mark.parametrize("seed", range(3))
def test_simpson_on_true_masks_gives_the_half_ellipsoid(seed):
    phantom = Phantom.random(seed)
    cine, masks = phantom.image(6)
    indices = global_indices(mask_volumes_ml(masks, cine), None)
    exact_ml = 2 / 3 * np.pi * phantom.radius_mm**2 * phantom.length_mm / 1000
    assert indices["lv_edv_ml"] == pytest.approx(exact_ml, rel=0.02)
    assert phantom.volumes_ml(0)[Label.LV] == pytest.approx(exact_ml, rel=0.005)
    assert indices["lv_ef_pct"] == pytest.approx(100 * phantom.ejection_fraction, abs=1)


def test_overlap_of_nested_squares():
    small, large = np.zeros((2, 2, 30, 30), bool)
    small[0, 10:20, 10:20], large[0, 8:22, 8:22] = True, True
    assert dice(small, large) == pytest.approx(200 / 296)
    mean, hausdorff = contour_distances_mm(small, large, (1.5, 1.5))
    assert hausdorff == pytest.approx(np.hypot(3, 3))
    assert 3 < mean < 3.2
    assert np.isnan(dice(small[1], large[1]))
