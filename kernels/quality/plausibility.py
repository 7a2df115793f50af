"""Rules that catch impossible results. The bounds are wide enough for any sick heart to pass."""

from collections.abc import Iterator

import numpy as np

from cohort.kernels.completion.end_profile import ring_shape
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.metrics.indices import global_indices
from cohort.kernels.values import Finding, Label

POSSIBLE = {
    "lv_edv_ml": (25, 800),
    "lv_ef_pct": (2, 95),
    "lv_mass_g": (20, 600),
    "rv_edv_ml": (15, 800),
    "rv_ef_pct": (-10, 95),  # At the LV's ES, a failing RV may not have emptied at all.
}
LEAST_FRAMES_FOR_JUMPS = 15
JUMP_SHARE_OF_EDV = 0.3
SOLID_AREA_MM2 = 400.0
CLOSED_SHARE = 0.75


def implausibilities(heart: Heart) -> Iterator[Finding]:
    """Reasons to doubt a visit. Slices count from the base."""
    pixels, areas_mm2, indices = heart.pixels, heart.areas_mm2, global_indices(heart.volumes_ml, None)
    for name, (low, high) in POSSIBLE.items():
        value = indices[name]
        if value is None:
            yield Finding("implausible value", f"{name} could not be measured")
        elif not low <= value <= high:
            yield Finding("implausible value", f"{name} is {value:.0f}, outside {low} to {high}")

    reached = np.flatnonzero(areas_mm2.any((1, 2)))
    for index in range(max(0, reached[0] - 1), min(len(pixels), reached[-1] + 2)):
        sparse = pixels[index, :, ::4, ::4]
        if (sparse.min((1, 2)) == sparse.max((1, 2))).any():
            yield Finding("blank image", f"slice {index} from the base shows nothing in some or all frames")

    solid = areas_mm2[:, :, Label.LV] + areas_mm2[:, :, Label.MYOCARDIUM] > SOLID_AREA_MM2
    between = np.maximum.accumulate(solid) & np.maximum.accumulate(solid[::-1])[::-1]
    if (holes := np.argwhere(between & ~solid)).size:
        yield Finding(
            "broken ventricle", f"slice {holes[0, 0]} from the base lacks the LV in frame {holes[0, 1]}"
        )

    # The wall is open at the outflow tract and thin at the apex, so only the middle slices must be closed.
    for frame in heart.phases:
        middle = np.flatnonzero(areas_mm2[:, frame, Label.LV] > SOLID_AREA_MM2)[2:-2]
        if opened := [index for index in middle if ring_shape(heart.masks[index, frame])[0] < CLOSED_SHARE]:
            yield Finding(
                "broken ring", f"the LV wall of slice {opened[0]} from the base is open in frame {frame}"
            )

    lv_ml = heart.lv_curve
    jumps = np.abs(np.diff(lv_ml))
    if len(lv_ml) >= LEAST_FRAMES_FOR_JUMPS and jumps.max() > JUMP_SHARE_OF_EDV * lv_ml.max():
        yield Finding(
            "jump between frames", f"LV volume changes by {jumps.max():.0f} mL after frame {jumps.argmax()}"
        )
