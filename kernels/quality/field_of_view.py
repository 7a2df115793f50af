"""Whether the images hold the whole width of both ventricles."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.values import Array, Finding, Label

RIM_MM = 3.0  # A network may close a contour this far short of the image's edge.
MOST_CUT_CM2 = 2.5  # Whole hearts that end within that rim stay under this.
VENTRICLES = {"LV": (Label.LV, Label.MYOCARDIUM), "RV": (Label.RV,)}


def cuts_cm2(found: Segmentation, imaged: Array) -> dict[str, Array]:
    """For each ventricle, (slice, frame) the area in which the edge of the `imaged` part meets it."""
    heart = found.heart
    rim_pixels = np.maximum(1, np.rint(RIM_MM / np.array(heart.pixel_mm))).astype(int)
    inner = ndimage.minimum_filter(imaged, 2 * rim_pixels + 1, mode="constant")
    rows, columns = (imaged & ~inner)[found.box].nonzero()
    on_rim = heart.masks[:, :, *found.box][:, :, rows, columns]
    rim_mm = np.mean(rim_pixels * heart.pixel_mm)
    cm2_per_pixel = np.prod(heart.pixel_mm) / rim_mm * heart.spacing_mm / 100
    return {
        name: cm2_per_pixel * sum(np.count_nonzero(on_rim == label.value, axis=-1) for label in labels)
        for name, labels in VENTRICLES.items()
    }


def parts_outside(found: Segmentation, numbers: tuple[int, ...], imaged: Array) -> Iterator[Finding]:
    for name, cut_cm2 in cuts_cm2(found, imaged).items():
        frame = int(cut_cm2.sum(0).argmax())
        if cut_cm2[:, frame].sum() > MOST_CUT_CM2:
            number = numbers[int(cut_cm2[:, frame].argmax())]
            message = f"the image's edge cuts the {name}, most of all in slice {number}, frame {frame}"
            yield Finding("heart outside the image", message, slice=number, frame=frame)
