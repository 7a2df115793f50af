"""Intervals and flags, given what a coverage model says. The hearts are phantoms' true masks."""

from dataclasses import dataclass

import numpy as np
import pytest

from cohort.kernels.completion.complete import complete
from cohort.kernels.completion.coverage import Estimate
from cohort.kernels.completion.end_profile import EndProfile
from cohort.kernels.completion.impute import between
from cohort.kernels.completion.shortfall import Landmarks, Shortfall
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.values import Cine, Label
from cohort.synthetic.cuts import cut
from cohort.synthetic.phantom import Phantom

AS_IT_IS = Orientation((), False)


@dataclass
class Told:
    """A coverage model with its answer for the base made up."""

    base: Shortfall

    def shortfalls(self, heart, landmarks):
        return {"base": self.base, "apex": Shortfall()}


def lv_errors_ml(most_ml):
    """Spread evenly, in the LV's cavity at ED."""
    errors_ml = np.zeros((101, 2, 3))
    errors_ml[:, 0, 0] = np.linspace(-most_ml, most_ml, len(errors_ml))
    return errors_ml


def lacking(heart, count, scales=(1, 1, 1)):
    """Slices like the outermost, with each structure's area scaled."""
    areas_mm2 = np.tile(heart.areas_mm2[0, heart.phases, Label.LV :] * scales, (min(count, 3), 1, 1))
    return Shortfall(count, 0.9, areas_mm2, np.full((len(areas_mm2), 2), 10.0), lv_errors_ml(5))


def phantom_heart(kept):
    cine, masks = Phantom.random(0).image(frames=2)
    return Heart.of(cut(cine, kept), masks[kept], AS_IT_IS)


@pytest.fixture(scope="module")
def heart():
    return phantom_heart(slice(2, 11))


def causes(completion):
    return {doubt.cause for doubt in completion.doubts}


def test_a_new_slice_has_the_areas_that_were_asked_for(heart, models):
    shortfall = lacking(heart, 1, scales=(0.8, 0.5, 0.6))
    completion = complete(heart, Told(shortfall), models.cascade, Landmarks())
    assert completion.is_imputed.tolist() == [True] + [False] * 9 and not completion.doubts
    drawn_mm2 = completion.heart.areas_mm2[0, heart.phases, Label.LV :]
    np.testing.assert_allclose(drawn_mm2, shortfall.areas_mm2[0], atol=np.prod(heart.pixel_mm))


def test_an_open_end_gets_an_interval_though_nothing_is_added(heart, models):
    completion = complete(heart, Told(Shortfall(errors_ml=lv_errors_ml(8))), models.cascade, Landmarks())
    lower_ml, upper_ml = (limits["lv_edv_ml"] - heart.lv_curve.max() for limits in completion.limits)
    assert lower_ml == 0 and upper_ml == pytest.approx(0.95 * 8, abs=0.3) and not completion.doubts
    assert complete(heart, Told(Shortfall()), models.cascade, Landmarks()).limits is None


def test_with_imputing_off_the_interval_holds_what_was_not_added(heart, models):
    on, off = (
        complete(heart, Told(lacking(heart, 1)), models.cascade, Landmarks(), impute)
        for impute in (True, False)
    )
    assert causes(off) == {"incomplete stack"} and off.heart is heart
    assert off.limits.upper["lv_edv_ml"] == pytest.approx(on.limits.upper["lv_edv_ml"], abs=0.1)


@pytest.mark.parametrize(
    ("shortfall", "cause"),
    [
        (lambda heart: Shortfall(errors_ml=lv_errors_ml(90)), "uncertain coverage"),
        (lambda heart: Shortfall(long_axis_gap_mm=-25.0), "uncertain coverage"),
        (lambda heart: lacking(heart, 2, scales=(1.9, 1, 0)), "large completion"),
        (lambda heart: lacking(heart, 3, scales=(0.1, 0.1, 0.1)), "large completion"),
        (lambda heart: lacking(heart, 2, scales=(0.2, 0.2, 4)), "large completion"),
        (lambda heart: lacking(heart, 1, scales=(1.8, 1, 1)), "implausible completion"),
        (lambda heart: lacking(heart, 4, scales=(0.1, 0.1, 0.1)), "incomplete stack"),
    ],
)
def test_doubt_flags_the_visit(shortfall, cause, heart, models):
    assert cause in causes(complete(heart, Told(shortfall(heart)), models.cascade, Landmarks()))


def test_the_long_axis_moves_the_estimate_towards_its_own(heart, models):
    alone = models.coverage.shortfalls(heart, Landmarks())["base"]
    near, far = (
        models.coverage.shortfalls(heart, Landmarks(mitral_mm=np.full(2, plane_mm)))["base"]
        for plane_mm in (0.0, -45.0)
    )
    assert near.chance < alone.chance < far.chance and near.missing < far.missing
    assert near.long_axis_gap_mm < 0 < far.long_axis_gap_mm


def test_ends_past_the_ventricle_and_a_reviewers_base_are_whole(heart, models):
    past_both = models.coverage.shortfalls(phantom_heart(slice(0, 11)), Landmarks())
    reviewed = models.coverage.shortfalls(heart, Landmarks(base_is_whole=True))
    for shortfall in (*past_both.values(), reviewed["base"]):
        assert (shortfall.missing, shortfall.chance, shortfall.errors_ml) == (0, 0, None)


def test_a_blended_slice_keeps_its_area_when_the_cavity_fills_its_box():
    radius = np.hypot(*np.ogrid[-32:32, -32:32])
    masks = np.tile(np.select([radius < 25, radius < 29], [1, 2]).astype(np.uint8), (4, 2, 1, 1))
    heart = Heart.of(Cine(masks, (1.5, 1.5), np.arange(4) * 10.0, np.eye(4)), masks, AS_IT_IS)
    np.testing.assert_array_equal(
        np.bincount(between(heart, 1, 0.5)[1].ravel()), np.bincount(masks[0].ravel())
    )


def test_a_close_decision_to_extend_allows_for_nothing_being_missing(heart, models):
    fit = models.coverage.fits["base"]
    profile = EndProfile.of(heart, np.full((3, 2), 25.0), None)
    for margin_mm, may_be_whole in ((0.1, True), (20, False)):
        shortfall = fit.shortfall(profile, Estimate(np.full(2, 35.0), fit.least_shortness_mm + margin_mm))
        lower_ml = complete(heart, Told(shortfall), models.cascade, Landmarks()).limits.lower["lv_edv_ml"]
        assert shortfall.missing and (lower_ml < heart.lv_curve.max() + 1) == may_be_whole
