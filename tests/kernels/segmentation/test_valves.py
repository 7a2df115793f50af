import numpy as np
import pytest

from cohort.kernels.segmentation.outputs import DEEPEST_MM
from cohort.kernels.segmentation.valves import (
    SecondOpinion,
    ValvePlanes,
    counted_shares,
    smoothed_planes,
    voted_planes_mm,
)

SLICE_MM = np.arange(8) * 10.0


def test_shares_by_hand():
    shares = ValvePlanes(np.array([[12.0, -20]])).shares(SLICE_MM)[:3, 0]
    np.testing.assert_allclose(shares, [[1, 0, 0, 1], [1, 0.3, 0.3, 1], [1, 1, 1, 1]])


@pytest.mark.parametrize("seed", range(5))
def test_the_drawn_slices_give_a_volume_that_follows_the_plane_without_a_step(seed):
    planes = ValvePlanes(np.linspace(-5, 35, 401)[:, None].repeat(2, 1))
    areas_mm2 = np.random.default_rng(seed).uniform(500, 2500, (8, 1, 4)).repeat(401, 1)
    shares = planes.shares(SLICE_MM)
    counted = counted_shares(areas_mm2, shares)
    np.testing.assert_allclose((counted * areas_mm2).sum(0), (shares * areas_mm2).sum(0))
    assert np.abs(np.diff((counted * areas_mm2).sum(0), axis=0)).max() <= 2500 * 0.1 / 10
    assert ((counted > 0) == (shares >= 0.5)).all()


def test_the_stack_outvotes_one_slice_that_takes_itself_for_atrium():
    depths_mm = np.minimum(SLICE_MM - 13, DEEPEST_MM + 5)[:, None, None].repeat(2, 2)
    np.testing.assert_allclose(voted_planes_mm(depths_mm, SLICE_MM), 13, atol=0.05)
    depths_mm[5], depths_mm[7] = -4, np.nan
    np.testing.assert_allclose(voted_planes_mm(depths_mm, SLICE_MM), 13, atol=1.5)


def test_smoothing_keeps_the_planes_excursion_and_takes_out_flicker():
    phases, keys = np.arange(48) / 48, [*range(30, 48, 3), *range(0, 30, 3)]
    true_mm = 6 * (1 - np.cos(2 * np.pi * phases))[:, None].repeat(2, 1)
    flicker_mm = 2 * (-1.0) ** np.arange(16)[:, None]
    planes = smoothed_planes(true_mm[keys] + flicker_mm, keys, phases, 150 - 5 * true_mm[:, 0])
    np.testing.assert_allclose(planes.depth_mm, true_mm, atol=0.01)


def test_a_plane_is_no_nearer_the_base_in_mid_diastole_than_at_ed():
    phases, frames = np.arange(20) / 20, list(range(20))
    filling = np.interp(phases, [0, 0.35, 0.6, 0.8, 1], [1, 0, 0.7, 0.75, 1])
    voted_mm = 15 - 10 * filling
    voted_mm[13:16] = 3
    planes_mm = smoothed_planes(voted_mm[:, None], frames, phases, filling).depth_mm
    assert planes_mm.argmin() == 0 and np.ptp(planes_mm) == pytest.approx(10, abs=1)


def test_the_slices_beside_a_plane_place_it_though_those_further_off_guess_short():
    below_mm = SLICE_MM - 13
    depths_mm = np.where(below_mm > 10, 0.7 * below_mm, below_mm)[:, None, None]
    np.testing.assert_allclose(voted_planes_mm(depths_mm, SLICE_MM), 13, atol=0.3)


@pytest.mark.parametrize(("first_drawn", "move_mm"), [(1, -8), (2, 2), (3, 12)])
def test_a_second_opinion_moves_the_plane_to_the_top_of_what_was_drawn(first_drawn, move_mm):
    """The plane is at 13 mm."""
    outlined_mm2, below_mm = np.full((8, 1, 1), 2000.0), (SLICE_MM - 13)[:, None, None]
    drawn_mm2 = 0.95 * outlined_mm2 * (np.arange(8) >= first_drawn)[:, None, None]
    drawn_mm2[-1] = 0  # The networks may differ at the apex too.
    opinion = SecondOpinion.of(drawn_mm2, outlined_mm2, below_mm, 10)
    np.testing.assert_allclose(opinion.moves_mm, move_mm)
    np.testing.assert_allclose(opinion.trust_in_walls.ravel(), np.arange(8) >= first_drawn)
