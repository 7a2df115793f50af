"""One cine in other forms, which should all give its indices again.

`same` forms hold the same information. `like` forms are as another scan of the same heart might look.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from cohort.kernels.values import Array, Cine, Label

LEAST_FRAMES_TO_ROLL = 12
TURN_DEG = 25
COARSE_PIXEL_MM = 1.8
NOISE_SHARE = 0.04  # Of the blood's signal.
DOUBLING_MM, SHADING_REACH_MM = 150, 100
BREATH_HOLD_SD_MM = 1.5


@dataclass(frozen=True)
class Rescan:
    group: Literal["same", "like"]
    name: str
    cine: Cine


def in_plane(pixels: Array, change: Callable[[Array], Array]) -> Array:
    return np.array([[change(image) for image in frames] for frames in pixels]).clip(0)


def turned(pixels: Array) -> Array:
    rows, columns = pixels.shape[2:]
    turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), TURN_DEG, 1)
    return in_plane(pixels, lambda image: cv2.warpAffine(image, turn, (columns, rows), flags=cv2.INTER_CUBIC))


def on_coarse_pixels(cine: Cine) -> Cine:
    sides_mm = np.multiply(cine.pixels.shape[2:], cine.pixel_mm)
    rows, columns = np.rint(sides_mm / COARSE_PIXEL_MM).astype(int).tolist()
    pixels = in_plane(
        cine.pixels, lambda image: cv2.resize(image, (columns, rows), interpolation=cv2.INTER_CUBIC)
    )
    row_mm, column_mm = (sides_mm / (rows, columns)).tolist()
    affine = cine.affine * [column_mm / cine.pixel_mm[1], row_mm / cine.pixel_mm[0], 1, 1]
    return replace(cine, pixels=pixels, pixel_mm=(row_mm, column_mm), affine=affine)


def with_noise(pixels: Array, sd: float, rng: np.random.Generator) -> Array:
    """Rician, as in a magnitude image."""
    real, imaginary = sd * rng.standard_normal((2, *pixels.shape), np.float32)
    return np.asarray(np.hypot(pixels + real, imaginary))


def shaded(cine: Cine, masks: Array, doubling_mm: float) -> Array:
    """As by a surface coil: the signal doubles over this distance, across the heart."""
    across_mm = (np.arange(cine.pixels.shape[3]) - masks.nonzero()[3].mean()) * cine.pixel_mm[1]
    gains = 2 ** (across_mm.clip(-SHADING_REACH_MM, SHADING_REACH_MM) / doubling_mm)
    return np.asarray(cine.pixels * gains.astype(np.float32))


def breath_held(cine: Cine, rng: np.random.Generator) -> Array:
    shifts = np.rint(rng.normal(0, BREATH_HOLD_SD_MM, (len(cine.pixels), 2)) / cine.pixel_mm).astype(int)
    return np.stack(
        [np.roll(frames, shift, (1, 2)) for frames, shift in zip(cine.pixels, shifts, strict=True)]
    )


def rescans(cine: Cine, masks: Array) -> Iterator[Rescan]:
    """`masks` only say where the heart is."""
    rng, pixels = np.random.default_rng(0), cine.pixels.astype(np.float32).clip(0)
    cine, blood, frames = (
        replace(cine, pixels=pixels),
        float(np.median(pixels[masks == Label.LV])),
        pixels.shape[1],
    )

    def form(group: Literal["same", "like"], name: str, changed: Array) -> Rescan:
        return Rescan(group, name, replace(cine, pixels=changed))

    yield form("same", "padded", np.pad(pixels, [(0, 0), (0, 0), (37, 0), (0, 61)]))
    yield form("same", "brighter", 2.7 * pixels)
    for later in (1, 4, frames // 2) if frames >= LEAST_FRAMES_TO_ROLL else ():
        yield form("same", f"starts {later} frames later", np.roll(pixels, -later, 1))
    yield form("like", "turned", turned(pixels))
    yield Rescan("like", "coarser", on_coarse_pixels(cine))
    yield form("like", "noisier", with_noise(pixels, NOISE_SHARE * blood, rng))
    yield form("like", "flatter", blood * (pixels / blood) ** 0.8)
    yield form("like", "harsher", blood * (pixels / blood) ** 1.25)
    yield form("like", "shaded", shaded(cine, masks, DOUBLING_MM))
    yield form("like", "other breath-holds", breath_held(cine, rng))
