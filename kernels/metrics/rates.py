"""How fast the LV empties and fills."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.geometry.beat import covers_beat, harmonic_weights
from cohort.kernels.values import Array

HARMONICS, LEAST_FRAMES = 6, 15
SAMPLES = 200
EARLY_SHARE = 0.6  # Of diastole. The atria contract in the rest.
LEAST_PEAK_SHARE = 0.1
OPEN_STEP_RATIO, OPEN_SHARE_OF_STROKE = 2.5, 0.06
USUAL_PROSPECTIVE_SHARE = 0.8


@dataclass(frozen=True)
class PeakRates:
    """In mL/s. Early and atrial filling are None where the curve shows no such peak."""

    ejection: float | None = None
    filling: float | None = None
    early_filling: float | None = None
    atrial_filling: float | None = None


def ends_short(lv_ml: Array) -> bool:
    """Whether the last frame is too far from the first to be the one before it."""
    steps = np.abs(lv_ml - np.roll(lv_ml, 1))
    return bool(steps[0] > max(OPEN_STEP_RATIO * steps[[1, -1]].max(), OPEN_SHARE_OF_STROKE * np.ptp(lv_ml)))


def peak_rates(lv_ml: Array, phases: Array, heart_rate_bpm: float | None) -> PeakRates:
    """From the curve's first harmonics, the rest being mostly noise, and only where there are frames."""
    if heart_rate_bpm is None or len(lv_ml) < LEAST_FRAMES:
        return PeakRates()
    beat_s = 60 / heart_rate_bpm
    if covers_beat(phases) and ends_short(lv_ml):
        # A NIfTI file gives the frames' times, but not the beat's length.
        phases, beat_s = phases * USUAL_PROSPECTIVE_SHARE, beat_s / USUAL_PROSPECTIVE_SHARE
    # Samples count from ES, so that they are the same whichever frame comes first.
    samples = (phases[lv_ml.argmin()] + np.arange(SAMPLES) / SAMPLES) % 1
    smooth_ml = harmonic_weights(phases, samples, HARMONICS) @ lv_ml
    rates = (np.roll(smooth_ml, -1) - np.roll(smooth_ml, 1)) / (2 * beat_s / SAMPLES)
    is_seen = covers_beat(phases) | (samples <= phases[-1])
    filling = rates[is_seen].max()

    is_peak = is_seen & (rates > np.roll(rates, 1)) & (rates >= np.roll(rates, -1))
    is_peak &= rates > LEAST_PEAK_SHARE * filling
    # Diastole ends where the next ejection starts, which is after the volume's last rise.
    diastole = np.flatnonzero(rates[: rates.argmin() + 1] > 0).max(initial=0) / SAMPLES
    since_es = np.arange(SAMPLES) / SAMPLES
    early = rates[is_peak & (since_es <= EARLY_SHARE * diastole)]
    atrial = rates[is_peak & (since_es > EARLY_SHARE * diastole) & (since_es <= diastole)]
    return PeakRates(
        ejection=float(-rates[is_seen].min()),
        filling=float(filling),
        early_filling=float(early.max()) if len(early) else None,
        atrial_filling=float(atrial.max()) if len(early) and len(atrial) and covers_beat(phases) else None,
    )
