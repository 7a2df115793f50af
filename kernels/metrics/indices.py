"""Ventricular indices by Simpson's rule (Attar et al., Medical Image Analysis 2019, section 2.5)."""

import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError, slabs_mm

MYOCARDIUM_G_PER_ML = 1.05
HARMONICS, LEAST_FRAMES_FOR_RATES = 6, 15


def slice_areas_mm2(masks: Array, pixel_mm: tuple[float, float]) -> Array:
    """(slice, frame, label) areas from (slice, frame, row, column) masks; the background's is 0."""
    counts = np.zeros((*masks.shape[:2], len(Label)))
    for index, frames in enumerate(masks):
        for label in (Label.LV, Label.MYOCARDIUM, Label.RV):
            counts[index, :, label] = [np.count_nonzero(frame) for frame in frames == label.value]
    return counts * pixel_mm[0] * pixel_mm[1]


def volume_curves_ml(areas_mm2: Array, slice_mm: Array) -> Array:
    """(frame, label) volumes."""
    return np.asarray(np.tensordot(slabs_mm(slice_mm), areas_mm2, 1) / 1000)


def mask_volumes_ml(masks: Array, cine: Cine) -> Array:
    return volume_curves_ml(slice_areas_mm2(masks, cine.pixel_mm), cine.slice_mm)


def index_arrays(ed_ml: Array, es_ml: Array) -> dict[str, Array]:
    """The nine indices from (..., label) volumes; NaN where a ventricle is absent."""
    indices = {"lv_mass_g": ed_ml[..., Label.MYOCARDIUM] * MYOCARDIUM_G_PER_ML}
    for side, label in (("lv", Label.LV), ("rv", Label.RV)):
        edv, esv = (np.where(ed_ml[..., label] > 0, ml[..., label], np.nan) for ml in (ed_ml, es_ml))
        values = {"edv_ml": edv, "esv_ml": esv, "sv_ml": edv - esv, "ef_pct": 100 * (edv - esv) / edv}
        indices |= {f"{side}_{name}": value for name, value in values.items()}
    return indices


def or_none(value: Array) -> float | None:
    return None if np.isnan(value) else float(value)


def indices_at(ed_and_es_ml: Array) -> dict[str, float | None]:
    return {name: or_none(value) for name, value in index_arrays(*ed_and_es_ml).items()}


def global_indices(volumes_ml: Array, heart_rate_bpm: float | None) -> dict[str, float | None]:
    """Indices by column name. The LV's largest and smallest frames are ED and ES for the RV too."""
    ed, es = int(volumes_ml[:, Label.LV].argmax()), int(volumes_ml[:, Label.LV].argmin())
    if volumes_ml[ed, Label.LV] == 0:
        raise VisitError("no heart in view", "no frame has a left ventricle")
    indices = indices_at(volumes_ml[[ed, es]]) | {
        "ed_frame": ed,
        "es_frame": es,
        "heart_rate_bpm": heart_rate_bpm,
    }
    for side in ("lv", "rv"):
        stroke_ml = indices[f"{side}_sv_ml"]
        is_known = heart_rate_bpm is not None and stroke_ml is not None
        indices[f"{side}_co_l_per_min"] = (
            (stroke_ml or 0) * (heart_rate_bpm or 0) / 1000 if is_known else None
        )
    return indices


def index_intervals(whole_ml: Array, acquired_ml: Array, errors_ml: Array) -> list[dict[str, float | None]]:
    """Lower and upper 95% limits, from (ED and ES, label) volumes and draws of their errors.

    No draw holds less than was acquired, and each interval holds its own estimate.
    """
    draws = np.maximum(whole_ml + np.pad(errors_ml, ((0, 0), (0, 0), (1, 0))), acquired_ml)
    drawn, estimates = index_arrays(draws[:, 0], draws[:, 1]), index_arrays(*whole_ml)
    return [
        {name: or_none(widen(np.quantile(values, share), estimates[name])) for name, values in drawn.items()}
        for share, widen in ((0.025, np.minimum), (0.975, np.maximum))
    ]


def peak_rates_ml_per_s(lv_ml: Array, heart_rate_bpm: float | None) -> tuple[float | None, float | None]:
    """Of ejection and of filling, from the curve's first harmonics: the rest is mostly noise."""
    if heart_rate_bpm is None or len(lv_ml) < LEAST_FRAMES_FOR_RATES:
        return None, None
    harmonics = np.fft.rfft(lv_ml, norm="forward")[: HARMONICS + 1]
    slope = (
        np.fft.irfft(2j * np.pi * np.arange(HARMONICS + 1) * harmonics, 200, norm="forward")
        * heart_rate_bpm
        / 60
    )
    return float(-slope.min()), float(slope.max())
