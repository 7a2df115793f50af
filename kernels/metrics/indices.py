"""Ventricular indices by Simpson's rule (Attar et al., Medical Image Analysis 2019, section 2.5)."""

from collections.abc import Sequence

import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError, slabs_mm

MYOCARDIUM_G_PER_ML = 1.05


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


def choose_phases(lv_curve: Array, ed: int | None = None, es: int | None = None) -> tuple[int, int]:
    """ED and ES are the frames of largest and smallest LV, for the RV too, unless the user has chosen them."""
    return int(lv_curve.argmax()) if ed is None else ed, int(lv_curve.argmin()) if es is None else es


def global_indices(
    volumes_ml: Array, heart_rate_bpm: float | None, phases: Sequence[int] = ()
) -> dict[str, float | None]:
    """The indices by name, from (frame, label) volumes. `phases` are the frames of ED and ES, if they are known."""
    ed, es = choose_phases(volumes_ml[:, Label.LV], *phases)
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
