"""Faults that all slices share, so that none stands out from its neighbours: noise, shading, blur and bands."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from cohort.kernels.quality.close_up import PIXEL_MM, PLANE, SIDE, TINY, CloseUp
from cohort.kernels.quality.image_faults import (
    BLURRED,
    DARKNESS,
    MOST_GRAININESS,
    NOISY,
    SIGNAL_LOST,
    graininess,
)
from cohort.kernels.values import Finding, Label

MOST_DOUBLINGS_PER_100_MM = 2.2
LEAST_EDGE_SHARPNESS = 0.48  # Sound stacks have 0.53 or more, and most over 0.65.
LEAST_BAND_RATIO = 0.39  # Sound stacks have 0.45 or more, and most over 0.65.
BAND_ANGLES = np.linspace(0, np.pi, 36, endpoint=False)
BAND_REACH_PIXELS, BAND_HALF_LENGTH_PIXELS, BAND_FLANK_PIXELS = 14, 12, 4
DARK_SHARE_OF_BAND = 0.8


def shading(view: CloseUp) -> float:
    """How often the brightness of one tissue doubles over 100 mm, within slices."""
    slices, phases, rows, columns = view.masks.nonzero()
    is_muscle = view.masks[slices, phases, rows, columns] == Label.MYOCARDIUM.value
    brightness = view.images[slices, np.take(view.heart.phases, phases), rows, columns]
    tissues = 2 * slices + is_muscle  # Each has a level of its own.
    counts = np.maximum(np.bincount(tissues), 1)
    down, across, doublings = (
        values - (np.bincount(tissues, values) / counts)[tissues]
        for values in (rows, columns, np.log2(brightness + DARKNESS))
    )
    per_pixel = np.linalg.lstsq(np.c_[down, across], doublings)[0]
    return float(100 * np.hypot(*per_pixel) / PIXEL_MM)


def edge_sharpness(view: CloseUp) -> float:
    """How much the brightness around the ventricles bends at ED, over how much it slopes.

    It is 1 for a perfect step, whatever its height. Motion blurs along one axis, so the worse of the two counts.
    """
    images = view.images[view.in_heart, view.heart.phases[0]]
    is_near = ndimage.maximum_filter(view.masks[view.in_heart, 0] > 0, 3, axes=PLANE)
    is_near &= ndimage.minimum_filter(view.is_imaged, 3)

    def along(axis: int) -> float:
        before, after = (np.roll(images, step, axis)[is_near] for step in (1, -1))
        bends, slopes = before + after - 2 * images[is_near], after - before
        return float((np.linalg.norm(bends) + TINY) / (np.linalg.norm(slopes) + TINY))

    return min(map(along, PLANE))


def band_ratio(view: CloseUp) -> float:
    """The brightness along the darkest line near the heart, over that on either side of it.

    Each pixel counts at its brightest in any slice and frame. Muscle moves and tapers, so it leaves no line.
    """
    brightest = np.where(view.is_imaged, view.images.max((0, 1)), 1) + DARKNESS
    reach = BAND_REACH_PIXELS + BAND_FLANK_PIXELS
    across, along = np.ogrid[-reach : reach + 1, -BAND_HALF_LENGTH_PIXELS : BAND_HALF_LENGTH_PIXELS + 1]
    cos, sin = np.cos(BAND_ANGLES)[:, None, None], np.sin(BAND_ANGLES)[:, None, None]
    places = (SIDE - 1) / 2 + np.stack([across * cos + along * sin, across * sin - along * cos])
    lines = ndimage.map_coordinates(brightest, places, order=1, cval=1)  # (angle, across, along)
    flanks = np.sqrt(lines[:, : -2 * BAND_FLANK_PIXELS] * lines[:, 2 * BAND_FLANK_PIXELS :])
    ratios = lines[:, BAND_FLANK_PIXELS:-BAND_FLANK_PIXELS] / flanks
    return float(np.quantile(ratios, DARK_SHARE_OF_BAND, axis=-1).min())


def spoilt_stack(view: CloseUp) -> Iterator[Finding]:
    by_frame = np.median(graininess(view)[view.in_heart], 0)
    if by_frame.max() > MOST_GRAININESS:
        frame = int(by_frame.argmax())
        yield Finding(NOISY, f"in frame {frame}, noise drowns the heart in most slices", frame=frame)
    if (doublings := shading(view)) > MOST_DOUBLINGS_PER_100_MM:
        yield Finding("strong shading", f"brightness doubles every {100 / doublings:.0f} mm across the heart")
    if edge_sharpness(view) < LEAST_EDGE_SHARPNESS:
        yield Finding(BLURRED, "the heart's edges are blurred in most slices")
    elif view.is_embedded and band_ratio(view) < LEAST_BAND_RATIO:
        yield Finding(SIGNAL_LOST, "a dark band crosses all slices, through the heart or beside it")
