"""What a model of format 1 reads from one end of a stack. `heart` always has that end first."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cohort.kernels.completion.end_profile import PROBE_DEPTHS_MM, probed_areas_mm2, ring_shape
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.window import Window, standardise
from cohort.kernels.values import Array, Label

SIDE, PIXEL_MM = 48, 3.0
PLANES = 8  # Image and three labels, at ED and at ES.


def end_view(heart: Heart) -> Tensor:
    """(3 slices, PLANES, row, column): the first slices, inner to outer."""
    window = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
    planes, _ = heart.outermost(heart.phases, window, torch.device("cpu"))
    planes[:, :, 0] = standardise(planes[:, :, 0], (0, 2, 3))
    return planes.transpose(0, 1).flatten(1, 2)


def landmarks(image: Array, mask: Array, pixel_mm: tuple[float, float]) -> list[float]:
    """Signs of a slice's level: dark papillary muscle in the cavity, and how long and how bent the RV is."""
    blood = image[ndimage.binary_erosion(mask == Label.LV.value)].astype(float) - image.min()
    dark_share = (blood < 0.65 * np.quantile(blood, 0.75)).mean() if len(blood) else 0.0
    rv_mm = np.argwhere(mask == Label.RV.value) * pixel_mm
    if len(rv_mm) < 4:
        return [np.sqrt(dark_share), 0, 0]
    return [np.sqrt(dark_share), *np.sqrt(np.linalg.eigvalsh(np.cov(rv_mm.T)).clip(0))]


def lengths_mm(heart: Heart, beyond_mm: float) -> Array:
    """(ED and ES, structure) how far each reaches from this end, with what the other end lacks."""
    areas = heart.areas_mm2[:, heart.phases, 1:]
    fullness = np.maximum.accumulate(np.minimum(1, areas / (0.3 * areas.max(0) + 1))[::-1])
    return np.asarray(fullness.sum(0) * heart.spacing_mm + beyond_mm)


def count_features(heart: Heart, beyond_mm: float | None) -> Array:
    """Sizes of the outer slices, how they taper and beat, and what the outermost ones show.

    `beyond_mm` is the length missing at the other end; where that isn't known yet, lengths are left out.
    """
    areas = probed_areas_mm2(heart)
    outer = np.sqrt((areas[..., 0] + areas[..., 1]) / np.pi)
    whole = heart.areas_mm2[:, heart.phases]
    widest = np.sqrt((whole[..., Label.LV] + whole[..., Label.MYOCARDIUM]).max(0) / np.pi) + 1
    shares = areas[:3] / (whole[..., 1:].max(0) + 50)
    parts = [np.sqrt(areas[:3] / np.pi), outer[:3] - outer[1:], outer / widest, shares, widest]
    parts += [np.array(ring_shape(heart.masks[0, frame])) for frame in heart.phases]
    for index in np.abs(heart.depth_mm[:, None] - heart.depth_mm[0] - PROBE_DEPTHS_MM[:3]).argmin(0):
        parts += [
            np.array(landmarks(heart.pixels[index, frame], heart.masks[index, frame], heart.pixel_mm))
            for frame in heart.phases
        ]
    if beyond_mm is not None:
        parts += [lengths := lengths_mm(heart, beyond_mm), lengths / widest[:, None]]
    return np.concatenate([np.ravel(part) for part in parts])


def area_features(heart: Heart) -> Array:
    """The outer slices' areas and the largest, in cm²: a missing slice's areas are near linear in them."""
    return np.asarray(
        np.append(probed_areas_mm2(heart)[:3], heart.areas_mm2[:, heart.phases, 1:].max(0)) / 100
    )
