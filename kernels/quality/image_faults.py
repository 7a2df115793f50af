"""Images that show the heart badly: noise, blur and lost signal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import SupportsInt

import numpy as np

from cohort.kernels.quality.close_up import PLANE, SIDE, TINY, CloseUp
from cohort.kernels.quality.slice_order import Likeness
from cohort.kernels.values import Array, Finding, Label

NOISY, BLURRED, BLANK, SIGNAL_LOST = "noisy image", "blurred image", "blank image", "signal lost"

# Graininess is grain over contrast. It is about 0.25 in a sound image, and over 2 in pure noise.
MOST_GRAININESS = 1.2
SOUND_GRAININESS = 0.45
MOST_GRAIN_RATIO = 2.3
LEAST_GRAIN_RATIO = 0.35
FRAME_ALLOWANCE = 1.25  # Flow and contraction change the grain of a sound slice.
LEAST_CONTRAST_RATIO, BLANK_CONTRAST_RATIO = 0.33, 0.001  # Sound slices have 0.55 or more.
PATCH_PIXELS, PATCH_STEP_PIXELS = 9, 2
LEAST_PATCH_RATIO = 0.15
BASAL_ALLOWANCE = 3.0
LEAST_BLOOD_RATIO = 0.35
DARKEST_SHARE = 0.15
LEAST_POOL_PIXELS = 20
DARKNESS = 0.02  # Of the blood's brightness. It keeps logarithms finite.


def graininess(view: CloseUp) -> Array:
    """(slice, frame). A slice that is only brighter or darker than the others has the same."""
    return np.asarray(view.grain / view.contrast)


def times_usual(view: CloseUp, values: Array) -> Array:
    """(slice, frame) values over those of the slice's neighbours, of the stack or of the slice's own best frame.

    The lowest of the three counts, as the neighbours, or one frame in every slice, may be spoilt too.
    """
    by_slice = np.median(values, 1)
    usual = np.minimum(view.beside(by_slice).max(0), np.median(by_slice[view.in_heart]))
    usual = np.minimum(usual, FRAME_ALLOWANCE * values.min(1))
    return np.asarray(values / (usual[:, None] + TINY))


def times_least(view: CloseUp, values: Array) -> Array:
    """(slice, frame) values over the lowest that the slice's neighbours or the stack usually have."""
    by_slice = np.median(values, 1)
    least = np.minimum(view.beside(by_slice).min(0), np.median(by_slice[view.in_heart]))
    return np.asarray(values / (least[:, None] + TINY))


def blood_ratio(view: CloseUp, likeness: Likeness, index: int) -> Array:
    """(frame,) how bright a slice's darkest part is, of those where its neighbours always show blood."""
    shifts, pools = {}, []
    is_blood = view.is_blood if view.is_below_tricuspid[index].all() else view.masks == Label.LV.value
    for other in (index - 1, index + 1):
        if other in view.in_heart:
            pool = np.roll(is_blood[other].all(0), likeness.shifts[index, other], PLANE)
            # Above the base there may be no ventricle to compare with. Below, there must be.
            if pool.any() or other > index:
                shifts[other] = likeness.shifts[index, other]
                pools.append(pool)
    places = np.argwhere(np.all([*pools, view.is_imaged], 0))
    if index not in view.in_heart[:-1] or len(places) < LEAST_POOL_PIXELS:
        return np.ones(view.images.shape[1])
    beside = [view.images[other][:, *((places - shift) % SIDE).T] for other, shift in shifts.items()]
    ratios = view.images[index][:, *places.T] / (np.min(beside, 0) + TINY)
    darkest = np.sort(ratios, 1)[:, round(DARKEST_SHARE * len(places))]
    # At the base, muscle or fat may lie over the next slice's blood, and only a deeper darkness is a fault.
    return np.asarray(darkest * (1 if len(beside) == 2 else BASAL_ALLOWANCE))


def patch_ratio(view: CloseUp) -> Array:
    """(slice, frame) the brightness of the darkest patch of heart, over that of the darker slice beside it.

    A patch is about 3 cm wide, so it always holds some blood or fat. The neighbours' masks count too, as a
    network draws nothing where it sees nothing.
    """
    centres = np.arange(0, SIDE, PATCH_STEP_PIXELS)
    summing = (np.abs(centres[:, None] - np.arange(SIDE)) <= PATCH_PIXELS // 2).astype(np.float32)
    imaged_pixels = summing @ view.is_imaged @ summing.T
    brightness = summing @ view.images @ summing.T / np.maximum(imaged_pixels, 1) + DARKNESS
    ratios = brightness / view.beside(brightness).min(0)

    def near(labels: list[Label]) -> Array:
        drawn = np.isin(view.masks[:, :, *np.ix_(centres, centres)], labels).any(1, keepdims=True)
        return np.asarray(drawn | view.beside(drawn).any(0))

    has_rv = near([Label.RV]) & view.is_below_tricuspid[:, :, None, None]
    return np.asarray(np.where(near([Label.LV, Label.MYOCARDIUM]) | has_rv, ratios, 1).min(PLANE))


def surroundings(view: CloseUp) -> Array:
    """(slice, frame) the summed brightness where no slice has a ventricle."""
    return np.tensordot(view.images, ~view.masks.any((0, 1)), 2)


@dataclass(frozen=True)
class ImageQuality:
    """(slice, frame) measures, each as a multiple of what the image should have."""

    noise: Array
    sharpness: Array
    contrast: Array
    blood: Array
    darkest_patch: Array

    @classmethod
    def of(cls, view: CloseUp, likeness: Likeness) -> ImageQuality:
        grainy = graininess(view)
        # Near the apex contrast fades, and near the coil grain grows. Only noise raises both measures.
        noise = np.minimum(times_usual(view, grainy), times_usual(view, view.grain))
        blood = np.array([blood_ratio(view, likeness, index) for index in range(len(view.images))])
        sharpness, contrast = times_least(view, grainy), times_least(view, view.contrast)
        # Above the base there need be no blood, so only the tissue around the heart shows a loss of signal.
        above_base, darkest_patch = slice(view.in_heart[0]), patch_ratio(view)
        contrast[above_base] = np.maximum(contrast, times_least(view, surroundings(view)))[above_base]
        # At the apex, lung lies where the slice before has heart.
        darkest_patch[above_base] = darkest_patch[view.in_heart[-1] :] = 1
        return cls(noise, sharpness, contrast, blood, darkest_patch)


def in_image(view: CloseUp, cause: str, index: int, frame: SupportsInt, fault: str) -> Finding:
    number, frame = view.numbers[index], int(frame)
    return Finding(cause, f"in frame {frame}, slice {number} {fault}", slice=number, frame=frame)


def spoilt_images(view: CloseUp, quality: ImageQuality) -> Iterator[Finding]:
    """Slices that are worse than the others in any frame. Each is named with its worst."""
    grainy = graininess(view)
    is_noisy = (quality.noise > MOST_GRAIN_RATIO) & (grainy > SOUND_GRAININESS)
    is_drowned = (times_usual(view, grainy) > MOST_GRAIN_RATIO) & (grainy > MOST_GRAININESS)
    for index in view.judged:
        noise, sharpness, contrast = quality.noise[index], quality.sharpness[index], quality.contrast[index]
        if contrast.min() < BLANK_CONTRAST_RATIO:
            yield in_image(view, BLANK, index, contrast.argmin(), "shows nothing")
        elif is_noisy[index].any():
            yield in_image(view, NOISY, index, noise.argmax(), "is far grainier than it should be")
        elif contrast.min() < LEAST_CONTRAST_RATIO or is_drowned[index].any():
            yield in_image(view, SIGNAL_LOST, index, contrast.argmin(), "is too faint to show the heart")
        elif sharpness.min() < LEAST_GRAIN_RATIO:
            yield in_image(view, BLURRED, index, sharpness.argmin(), "has far less detail than the others")


def dark_patches(view: CloseUp, quality: ImageQuality) -> Iterator[Finding]:
    for index in view.judged:
        blood, patch = quality.blood[index], quality.darkest_patch[index]
        if blood.min() < LEAST_BLOOD_RATIO:
            yield in_image(view, SIGNAL_LOST, index, blood.argmin(), "is dark where it should show blood")
        elif patch.min() < LEAST_PATCH_RATIO:
            yield in_image(view, SIGNAL_LOST, index, patch.argmin(), "is dark over a part of the heart")
