from dataclasses import astuple

import numpy as np
import pytest

from cohort.kernels.metrics.rates import PeakRates, peak_rates

EVEN = np.arange(50) / 50


def lv_ml(phases, atrial_ml=20):
    """Ejection of 80 mL, early filling, and atrial filling."""

    def step(start, end):
        return (1 - np.cos(np.pi * ((phases - start) / (end - start)).clip(0, 1))) / 2

    return 150 - 80 * step(0, 0.36) + (80 - atrial_ml) * step(0.36, 0.68) + atrial_ml * step(0.8, 1)


def test_a_sine():
    sine_ml = 100 + 40 * np.cos(2 * np.pi * EVEN)
    rates = peak_rates(sine_ml, EVEN, 90)
    assert (rates.ejection, rates.filling) == pytest.approx((40 * 2 * np.pi * 1.5,) * 2, rel=1e-3)
    assert rates.early_filling == rates.filling and rates.atrial_filling is None
    assert peak_rates(sine_ml[::25], EVEN[::25], 90) == PeakRates()


@pytest.mark.parametrize("later", [0, 4, 25, 47])
def test_both_filling_peaks_whichever_frame_comes_first(later):
    rates = peak_rates(np.roll(lv_ml(EVEN), -later), EVEN, 60)
    true = np.pi / 2 * np.array([80 / 0.36, 60 / 0.32, 60 / 0.32, 20 / 0.2])
    assert astuple(rates) == pytest.approx(true, rel=0.08)
    assert astuple(rates) == pytest.approx(astuple(peak_rates(lv_ml(EVEN), EVEN, 60)))


@pytest.mark.parametrize("covered", [0.75, 0.8, 0.85])
@pytest.mark.parametrize("beat_is_known", [True, False])
def test_a_cine_that_ends_early_has_the_whole_beats_rates(covered, beat_is_known):
    curve_ml, whole = lv_ml(covered * EVEN), peak_rates(lv_ml(EVEN), EVEN, 60)
    rates = peak_rates(curve_ml, *((covered * EVEN, 60) if beat_is_known else (EVEN, 60 / covered)))
    assert astuple(rates)[:3] == pytest.approx(astuple(whole)[:3], rel=0.08)
    assert rates.atrial_filling is None
