"""Synthetic slices against the real ones that were cut away, as in tables 4 and 5 of Xia et al. 2022."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from cohort.evaluation.cut_cases import cut_name
from cohort.kernels.metrics.overlap import contour_distances_mm, dice
from cohort.kernels.values import Array, Label
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit

# The paper's figures on UK Biobank, for the first to the third slice at ED.
PAPER = {
    "correlation": {"base": (0.906, 0.821, 0.761), "apex": (0.895, 0.809, 0.740)},
    "psnr_db": {"base": (25.15, 22.75, 21.79), "apex": (23.99, 21.36, 20.15)},
    "lv_dice": {"base": (0.923, 0.895, 0.838), "apex": (0.904, 0.823, 0.697)},
    "lv_hausdorff_mm": {"base": (4.71, 6.43, 9.04), "apex": (4.25, 5.37, 5.79)},
}


def likeness(real: Array, other: Array) -> dict[str, float]:
    """Sharpness is the strength of the image's gradients, as a share of the real one's."""
    real, other = real.astype(float), other.astype(float)
    real_edges, other_edges = (np.hypot(*np.gradient(image)).mean() for image in (real, other))
    return {
        "correlation": np.corrcoef(real.ravel(), other.ravel())[0, 1],
        "psnr_db": 10 * np.log10(np.ptp(real) ** 2 / np.mean((real - other) ** 2)),
        "sharpness": other_edges / real_edges,
    }


def slice_scores(case: Any, store: Store) -> Iterator[dict[str, Any]]:
    """Each synthetic slice that has a real twin, at ED and ES, over the crop that was drawn."""
    uncut = StoredVisit(store.zarr_path(cut_name(case.subject, case.end, 0)))
    real_images, real_masks = uncut.array("image"), uncut.array("mask")
    images, masks, is_imputed = StoredVisit(store.zarr_path(case.subject_id)).completed()
    acquired = np.flatnonzero(~is_imputed)
    outermost, outward = (acquired[0], -1) if case.end == "base" else (acquired[-1], 1)
    for nth in range(1, min(case.missing, case.imputed) + 1):
        place = outermost + outward * nth
        twin = place - acquired[0] + case.first
        (crop,) = ndimage.find_objects((np.ptp(images[place], axis=0) > 0).astype(int))
        for phase, frame in (("ED", int(case.ed_frame)), ("ES", int(case.es_frame))):
            real = real_images[twin, frame][crop]
            repeated = likeness(real, images[outermost, frame][crop])
            real_cavity, cavity = real_masks[twin, frame] == Label.LV, masks[place, frame] == Label.LV
            _, hausdorff_mm = contour_distances_mm(real_cavity[None], cavity[None], uncut.about["pixel_mm"])
            yield {
                "end": case.end,
                "phase": phase,
                "slice": nth,
                **likeness(real, images[place, frame][crop]),
                "repeat_correlation": repeated["correlation"],
                "repeat_psnr_db": repeated["psnr_db"],
                "lv_dice": dice(real_cavity, cavity),
                "lv_hausdorff_mm": hausdorff_mm,
            }


def slice_table(cases: pd.DataFrame, store: Store) -> pd.DataFrame:
    completed = cases[(cases["missing"] > 0) & (cases["imputed"] > 0)]
    scores = pd.DataFrame(row for case in completed.itertuples() for row in slice_scores(case, store))
    if scores.empty:
        return scores
    groups = scores.groupby(["end", "phase", "slice"])
    table = groups.mean().assign(n=groups.size())
    for name, figures in PAPER.items():
        table[f"paper_{name}"] = [
            figures[end][nth - 1] if phase == "ED" else np.nan for end, phase, nth in table.index
        ]
    return table
