"""Long-axis views of phantoms, beside a stack with true masks."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from cohort.kernels.long_axis import function
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.reading import read_long_axis
from cohort.kernels.long_axis.valves import apex_depth_mm, base_gap_mm, combined_planes, valve_depths_mm
from cohort.kernels.long_axis.views import ATRIA
from cohort.kernels.segmentation.valves import ValvePlanes
from cohort.kernels.values import LongAxisMask
from cohort.synthetic.phantom import Phantom, contraction_curve
from cohort.synthetic.phantom_views import VIEW_DEG
from tests.figures import Figure, assert_hold
from tests.phantom_visits import FRAMES, saved_otherwise, true_atrial_ml, true_masks, true_stack, view, views

SHIFTS_MM = [(5.0, 0.0, 0.0), (0.0, -5.0, 0.0), (0.0, 0.0, 5.0), (3.0, 0.0, -4.0)]
SHIFT_IN_PLANE_MM = (0.0, 0.0, 5.0)
LAYOUTS = list(itertools.product((False, True), repeat=3))
BASE_MM = 5  # The phantom's valves at ED, from the middle of its first slice.


def true_valves_mm(seed):
    return BASE_MM + np.array([Phantom.whole(seed).descent_mm(each) for each in contraction_curve(FRAMES)])


def test_volumes_and_excursions_however_a_view_is_saved(models):
    volume_errors_pct, mapse_errors_mm, tapse_errors_mm = [], [], []
    for seed, (*flips, swaps) in enumerate(LAYOUTS):
        cine = saved_otherwise(view("4ch", seed, SHIFT_IN_PLANE_MM)[0], flips, swaps)
        (found,) = read_long_axis([cine], models.long_axis, None).views
        assert found.sound == {Chamber.LV, *ATRIA}
        for atrium in ATRIA:
            ours_ml, true_ml = (
                function.atrial_volumes_ml(found.outlines, atrium),
                true_atrial_ml(seed, atrium),
            )
            volume_errors_pct += [100 * (end(ours_ml) / end(true_ml) - 1) for end in (np.min, np.max)]
        descent_mm = Phantom.whole(seed).descent_mm(1)
        mapse_errors_mm.append(function.mapse_mm(found.outlines) - descent_mm)
        tapse_errors_mm.append(function.tapse_mm(found.outlines) - descent_mm)
    assert_hold(
        [
            Figure("Worst atrial volume, %", np.abs(volume_errors_pct).max(), "<=", 5, floor=18),
            Figure("Worst MAPSE, mm", np.abs(mapse_errors_mm).max(), "<=", 1, floor=4.5),
            Figure("Worst TAPSE, mm", np.abs(tapse_errors_mm).max(), "<=", 1, floor=6.5),
        ]
    )


@pytest.mark.parametrize("shift_mm", SHIFTS_MM)
def test_a_breath_hold_shift_is_taken_out_of_the_valve_planes(shift_mm, models):
    stack = true_stack()
    long_axis = read_long_axis(views(0, shift_mm), models.long_axis, stack, true_masks(0, shift_mm))
    assert not long_axis.findings
    for chamber in (Chamber.LV, Chamber.RA):
        np.testing.assert_allclose(valve_depths_mm(long_axis, chamber), true_valves_mm(0), atol=2)
    assert apex_depth_mm(long_axis, stack.heart) == pytest.approx(
        BASE_MM + Phantom.whole(0).length_mm, abs=2.5
    )
    assert base_gap_mm(long_axis, stack.heart) == 0


@pytest.mark.parametrize("with_stack", [True, False])
def test_views_are_told_apart_in_any_order(with_stack, models):
    order = sorted(VIEW_DEG)
    cines = [view(kind, 1)[0] for kind in order]
    long_axis = read_long_axis(cines, models.long_axis, true_stack(1) if with_stack else None)
    assert {each.index: each.kind for each in long_axis.views} == dict(enumerate(order))


def test_it_tells_how_much_a_stack_lacks(models):
    stack = true_stack(first_slice=3)
    assert base_gap_mm(read_long_axis(views(), models.long_axis, stack), stack.heart) == pytest.approx(
        20, abs=2
    )


@pytest.mark.parametrize(("off_by_mm", "left_mm"), [(3, 3), (12, 5)])
def test_a_stack_s_mitral_plane_follows_the_hinges_within_a_leeway(off_by_mm, left_mm, models):
    long_axis = read_long_axis(views(), models.long_axis, true_stack(), true_masks())
    true_mm = true_valves_mm(0)
    still = ValvePlanes(np.full((FRAMES, 2), true_mm.mean() + off_by_mm))
    mitral_mm = combined_planes(still, long_axis).depth_mm[:, 0]
    assert mitral_mm.mean() - true_mm.mean() == pytest.approx(left_mm, abs=1)
    assert np.ptp(mitral_mm) == pytest.approx(0.7 * np.ptp(true_mm), abs=1)


def test_a_view_that_starts_later_in_the_beat_is_lined_up(models):
    cine, masks = view("4ch")
    later, given = (
        replace(cine, pixels=np.roll(cine.pixels, 4, 1)),
        LongAxisMask(0, "4ch", np.roll(masks, 4, 0)),
    )
    long_axis = read_long_axis([later], models.long_axis, true_stack(), [given])
    np.testing.assert_allclose(valve_depths_mm(long_axis, Chamber.LV), true_valves_mm(0), atol=2)


def with_pixels(change):
    cine = view("4ch")[0]
    return replace(cine, pixels=change(cine.pixels))


def noise(pixels):
    return np.random.default_rng(0).integers(600, size=pixels.shape, dtype=np.uint16)


SPOILT = {
    "blank": lambda: with_pixels(np.zeros_like),
    "noise": lambda: with_pixels(noise),
    "frozen": lambda: with_pixels(lambda pixels: pixels[:, [0] * FRAMES]),
    "one frame of noise": lambda: with_pixels(
        lambda pixels: np.where(np.arange(FRAMES)[:, None, None] == 3, noise(pixels), pixels)
    ),
    "frames out of order": lambda: with_pixels(lambda pixels: pixels[:, np.arange(FRAMES) * 5 % FRAMES]),
    "apex cut off": lambda: with_pixels(lambda pixels: pixels[:, :, :88]),
    "foreshortened": lambda: view("4ch", 0, (0.0, 20.0, 0.0))[0],
    "moved": lambda: view("4ch", 0, (0.0, 0.0, 30.0))[0],
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_view_is_left_out_with_a_reason_and_the_others_stay(fault, models):
    long_axis = read_long_axis([SPOILT[fault](), *views()[1:]], models.long_axis, true_stack())
    assert sorted(each.kind for each in long_axis.showing(Chamber.LV)) == ["2ch", "3ch"]
    assert {finding.severity for finding in long_axis.findings} == {"note"}


def test_views_without_a_true_orientation_are_measured_but_not_placed(models):
    stack = true_stack()
    cine = replace(view("4ch")[0], affine=stack.heart.to_patient * [1.8, 1.8, 1, 1])
    long_axis = read_long_axis([cine], models.long_axis, stack)
    assert [finding.cause for finding in long_axis.findings] == ["long axis not placed"]
    assert long_axis.four_chamber(Chamber.LA) and valve_depths_mm(long_axis, Chamber.LV) is None
