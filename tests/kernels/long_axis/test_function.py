"""Measures of outlines whose answers can be worked by hand."""

import numpy as np
import pytest

from cohort.kernels.long_axis import function
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.outlines import WALL_POINTS, Outlines


def dome(valve_row, column, radius, height):
    """Half an ellipse on a level valve. A positive height points down the rows."""
    angles = np.linspace(np.pi, 0, WALL_POINTS)
    return np.column_stack([valve_row + height * np.sin(angles), column + radius * np.cos(angles)])


# The apex and the roofs stay still, while the mitral valve descends by 12 mm and the tricuspid by 20.
BEAT = Outlines(
    {
        Chamber.LV: np.array([dome(60, 100, 25, 80), dome(72, 100, 21.25, 68)]),
        Chamber.LA: np.array([dome(60, 100, 25, -40), dome(72, 100, 21.25, -52)]),
        Chamber.RA: np.array([dome(60, 45, 20, -36), dome(80, 45, 20, -56)]),
    }
)


def test_excursions_length_and_strain():
    assert function.mapse_mm(BEAT) == pytest.approx(12)
    assert function.tapse_mm(BEAT) == pytest.approx(20)
    assert function.lv_length_mm(BEAT) == pytest.approx(80)
    assert function.longitudinal_strain_pct(BEAT) == pytest.approx(-15)  # The whole LV shrinks to 85%.


def test_the_area_length_method_is_exact_for_half_an_ellipsoid():
    expected_ml = 2 / 3 * np.pi * 20**2 * np.array([36, 56]) / 1000
    np.testing.assert_allclose(function.atrial_volumes_ml(BEAT, Chamber.RA), expected_ml, rtol=0.005)


@pytest.mark.parametrize("pixel_mm", [(1.0, 1.0), (1.8, 1.3)])
def test_masks_of_outlines_give_those_outlines_back(pixel_mm):
    again = Outlines.of_masks(BEAT.masks((2, 160, 160), pixel_mm), pixel_mm)
    for atrium in (Chamber.LA, Chamber.RA):
        volumes_ml = [function.atrial_volumes_ml(outlines, atrium) for outlines in (again, BEAT)]
        np.testing.assert_allclose(*volumes_ml, rtol=0.05)
    # These valves lie along the rows, so a mask can place them only to within a row.
    assert function.mapse_mm(again) == pytest.approx(12, abs=pixel_mm[0])
    assert function.tapse_mm(again) == pytest.approx(20, abs=pixel_mm[0])
