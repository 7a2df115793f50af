"""Whether the images hold the whole width of both ventricles."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.values import Array, Finding, Label

# How much of a ventricle's surface may lie within each distance of the image's edge. A network may close a
# contour a little short of the edge that cuts it, but so may a whole heart end there.
MOST_CM2_WITHIN_MM = {1.0: 1.5, 3.0: 6.0}
VENTRICLES = {"LV": (Label.LV, Label.MYOCARDIUM), "RV": (Label.RV,)}


def cuts_cm2(heart: Heart, imaged: Array, within_mm: float) -> dict[str, Array]:
    """For each ventricle, (slice, frame) the area in which the edge of the `imaged` part meets it."""
    rim_pixels = np.maximum(1, np.rint(within_mm / np.array(heart.pixel_mm))).astype(int)
    inner = ndimage.minimum_filter(imaged, 2 * rim_pixels + 1, mode="constant")
    rows, columns = (imaged & ~inner).nonzero()
    on_rim = heart.masks[:, :, rows, columns]
    rim_mm = np.mean(rim_pixels * heart.pixel_mm)
    cm2_per_pixel = np.prod(heart.pixel_mm) / rim_mm * heart.spacing_mm / 100
    return {
        name: cm2_per_pixel * sum(np.count_nonzero(on_rim == label.value, axis=-1) for label in labels)
        for name, labels in VENTRICLES.items()
    }


def parts_outside(heart: Heart, numbers: tuple[int, ...], imaged: Array) -> Iterator[Finding]:
    by_limit = {most: cuts_cm2(heart, imaged, within_mm) for within_mm, most in MOST_CM2_WITHIN_MM.items()}
    for name in VENTRICLES:
        times_limit = np.array([cuts[name] / most for most, cuts in by_limit.items()])
        if times_limit.sum(1).max() > 1:
            index, frame = divmod(int(times_limit.max(0).argmax()), times_limit.shape[2])
            message = (
                f"the image's edge cuts the {name}, most of all in slice {numbers[index]}, frame {frame}"
            )
            yield Finding("heart outside the image", message, slice=numbers[index], frame=frame)
