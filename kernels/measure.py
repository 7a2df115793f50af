"""Ventricular indices by Simpson's rule (Attar et al., Medical Image Analysis 2019, section 2.5)."""

import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError

MYOCARDIUM_G_PER_ML = 1.05


def slice_areas_mm2(masks: Array, pixel_mm: tuple[float, float]) -> Array:
    """(slice, frame, label) areas from (slice, frame, row, column) masks; the background's is 0."""
    counts = np.zeros((*masks.shape[:2], len(Label)))
    for index, frames in enumerate(masks):
        for label in (Label.LV, Label.MYOCARDIUM, Label.RV):
            counts[index, :, label] = [np.count_nonzero(frame) for frame in frames == label.value]
    return counts * pixel_mm[0] * pixel_mm[1]


def volume_curves_ml(areas_mm2: Array, slab_mm: Array) -> Array:
    """(frame, label) volumes."""
    return np.asarray(np.tensordot(slab_mm, areas_mm2, 1) / 1000)


def mask_volumes_ml(masks: Array, cine: Cine) -> Array:
    return volume_curves_ml(slice_areas_mm2(masks, cine.pixel_mm), cine.slab_mm)


def global_indices(volumes_ml: Array, heart_rate_bpm: float | None) -> dict[str, float | None]:
    """Indices by column name. The LV's largest and smallest frames are ED and ES for the RV too."""
    ed, es = int(volumes_ml[:, Label.LV].argmax()), int(volumes_ml[:, Label.LV].argmin())
    if volumes_ml[ed, Label.LV] == 0:
        raise VisitError("no heart in view", "no frame has a left ventricle")
    indices: dict[str, float | None] = {
        "ed_frame": ed,
        "es_frame": es,
        "heart_rate_bpm": heart_rate_bpm,
        "lv_mass_g": float(volumes_ml[ed, Label.MYOCARDIUM]) * MYOCARDIUM_G_PER_ML,
    }
    for side, label in (("lv", Label.LV), ("rv", Label.RV)):
        edv, esv = volumes_ml[[ed, es], label].tolist()
        values = {
            "edv_ml": edv,
            "esv_ml": esv,
            "sv_ml": edv - esv,
            "ef_pct": 100 * (edv - esv) / edv if edv else None,
            "co_l_per_min": (edv - esv) * heart_rate_bpm / 1000 if heart_rate_bpm else None,
        }
        indices |= {f"{side}_{name}": value if edv else None for name, value in values.items()}
    return indices
