"""Ways in which a scan gets spoilt. After any of them, a visit must be right or not be `ok`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cohort.kernels.values import Array, Cine, Label
from cohort.synthetic.rescans import with_noise

PLANE = (-2, -1)
LEAST_FRAMES_OF_A_BEAT = 12
# A result is wrong if it is further than this from the sound scan's.
RIGHT_WITHIN_SHARE, RIGHT_WITHIN_EF_POINTS = 0.1, 5.0
SIZES = ("lv_edv_ml", "lv_mass_g", "rv_edv_ml")


@dataclass(frozen=True)
class Original:
    """A sound scan in either slice order, with masks that say where its heart is, and the chance that spoils it."""

    cine: Cine
    masks: Array
    rng: Generator

    @cached_property
    def pixels(self) -> Array:
        return self.cine.pixels.astype(np.float32)

    @cached_property
    def blood(self) -> float:
        """The brightness of the LV's blood."""
        return float(np.median(self.pixels[self.masks == Label.LV.value]))

    @cached_property
    def levels(self) -> Array:
        """The slices that hold the LV's cavity."""
        return np.flatnonzero((self.masks == Label.LV.value).any((1, 2, 3)))

    @cached_property
    def offsets_mm(self) -> Array:
        """(row and column, row, column) how far each pixel lies from the middle of the LV."""
        middle = np.argwhere((self.masks == Label.LV.value).any((0, 1))).mean(0)
        offsets = np.indices(self.masks.shape[2:]) - middle[:, None, None]
        return np.asarray(offsets * np.reshape(self.cine.pixel_mm, (2, 1, 1)))

    def any_level(self) -> int:
        return int(self.rng.choice(self.levels))

    def across_mm(self) -> Array:
        """(row, column) distance from the middle of the LV, along a random direction."""
        angle = self.rng.uniform(0, 2 * np.pi)
        return np.asarray(np.tensordot([np.cos(angle), np.sin(angle)], self.offsets_mm, 1))

    def noisy(self, pixels: Array, share: float) -> Array:
        """With noise whose spread is that share of the blood's brightness."""
        return with_noise(pixels, share * self.blood, self.rng)

    def with_slice(self, change: Callable[[Array], Array], index: int | None = None) -> Array:
        """The pixels, with that change to the (frame, row, column) images of one slice, by default any."""
        pixels, index = self.pixels.copy(), self.any_level() if index is None else index
        pixels[index] = change(pixels[index])
        return pixels


Spoiler = Callable[[Original], Array]


def noisy_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(images, scan.rng.uniform(0.2, 0.8)))


def faint_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(images * scan.rng.uniform(0, 0.3), 0.04))


def blurred_slice(scan: Original) -> Array:
    sigma = scan.rng.uniform(2, 6) / np.array(scan.cine.pixel_mm)
    return scan.with_slice(lambda images: ndimage.gaussian_filter(images, sigma, axes=PLANE))


def dark_patch(scan: Original) -> Array:
    """As beside a sternal wire or a clip."""
    distance_mm = np.hypot(*(scan.offsets_mm - scan.rng.normal(0, 12, (2, 1, 1))))
    kept = 1 - np.exp(-((distance_mm / scan.rng.uniform(18, 40)) ** 4))
    return scan.with_slice(lambda images: scan.noisy(images * kept, 0.02))


def slice_out_of_time(scan: Original) -> Array:
    lag = max(1, round(scan.rng.uniform(0.25, 0.75) * scan.pixels.shape[1] - 0.01))
    return scan.with_slice(lambda images: np.roll(images, lag, 0))


def slice_of_another_level(scan: Original) -> Array:
    index = scan.any_level()
    other = scan.rng.choice([level for level in range(len(scan.pixels)) if abs(level - index) > 1])
    return scan.with_slice(lambda _: scan.noisy(scan.pixels[other], 0.02), index)


def slice_twice(scan: Original) -> Array:
    index = scan.any_level()
    return np.insert(scan.pixels, index, scan.noisy(scan.pixels[index], 0.02), 0)


def cropped(scan: Original, label: Label, other: Label) -> Array:
    """The image's edge passes through the side of one structure that lies away from the other."""
    own, others = (np.argwhere(scan.masks[:, 0] == each.value)[:, 1:] for each in (label, other))
    apart = own.mean(0) - others.mean(0)
    axis = int(np.abs(apart).argmax())
    depth = round(scan.rng.uniform(8, 30) / scan.cine.pixel_mm[axis])
    if apart[axis] > 0:
        return scan.pixels.take(range(own[:, axis].max() - depth), 2 + axis)
    return scan.pixels.take(range(own[:, axis].min() + depth, scan.pixels.shape[2 + axis]), 2 + axis)


def lv_outside_image(scan: Original) -> Array:
    return cropped(scan, Label.MYOCARDIUM, Label.RV)


def rv_outside_image(scan: Original) -> Array:
    return cropped(scan, Label.RV, Label.MYOCARDIUM)


def strong_shading(scan: Original) -> Array:
    return np.asarray(scan.pixels * 2 ** (scan.across_mm().clip(-100, 100) / scan.rng.uniform(25, 45)))


def noisy_stack(scan: Original) -> Array:
    return scan.noisy(scan.pixels, scan.rng.uniform(0.1, 0.5))


def blurred_stack(scan: Original) -> Array:
    sigma = scan.rng.uniform(1.5, 6, 2) / scan.cine.pixel_mm
    return np.asarray(ndimage.gaussian_filter(scan.pixels, sigma, axes=PLANE))


def ghost(images: Array, scan: Original) -> Array:
    axis = int(scan.rng.choice(PLANE))
    shift = round(scan.rng.uniform(15, 60) / scan.cine.pixel_mm[axis])
    return np.asarray(images + scan.rng.uniform(0.3, 0.9) * np.roll(images, shift, axis))


def ghosted_stack(scan: Original) -> Array:
    """As from breathing, or from tissue that folds over."""
    return ghost(scan.pixels, scan)


def equalised(scan: Original) -> Array:
    """As in pictures that were made for viewing: every grey is equally common around the heart."""
    near = scan.pixels[:, :, np.hypot(*scan.offsets_mm) < 90]
    greys = np.linspace(0, 1, 65)
    return np.asarray(np.interp(scan.pixels, np.quantile(near, greys), greys))


def ghosted_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: ghost(images, scan))


def striped_slice(scan: Original) -> Array:
    """As from a spike in the raw data."""
    stripes = scan.rng.uniform(0.3, 0.8) * scan.blood * np.sin(scan.across_mm() * scan.rng.uniform(0.3, 1.5))
    return scan.with_slice(lambda images: np.abs(images + stripes))


def two_noisy_slices(scan: Original) -> Array:
    pixels, index = scan.pixels.copy(), min(scan.any_level(), len(scan.pixels) - 2)
    pixels[index : index + 2] = scan.noisy(pixels[index : index + 2], scan.rng.uniform(0.3, 0.7))
    return pixels


def spoilt_image(scan: Original) -> Array:
    """One slice in the first frame alone, which is usually ED."""
    pixels, index = scan.pixels.copy(), scan.any_level()
    pixels[index, 0] = scan.noisy(pixels[index, 0] * scan.rng.uniform(0, 1), 0.4)
    return pixels


def dark_band(scan: Original) -> Array:
    """Through all slices, as off resonance."""
    from_band_mm = scan.across_mm() - scan.rng.uniform(0, 25)
    return np.asarray(scan.pixels * (1 - 0.9 * np.exp(-((from_band_mm / scan.rng.uniform(5, 12)) ** 2))))


def frozen_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(np.broadcast_to(images[0], images.shape), 0.01))


def slices_exchanged(scan: Original) -> Array:
    pixels, pair = scan.pixels.copy(), scan.rng.choice(scan.levels, 2, replace=False)
    pixels[pair] = pixels[pair[::-1]]
    return pixels


def slice_left_out(scan: Original) -> Array:
    """The others close up, so that their positions don't show the gap."""
    return np.delete(scan.pixels, scan.rng.choice(scan.levels[1:-1]), 0)


def slice_displaced(scan: Original) -> Array:
    shift = np.rint(scan.rng.choice([-1, 1], 2) * scan.rng.uniform(10, 30, 2) / scan.cine.pixel_mm)
    return scan.with_slice(lambda images: np.roll(images, shift.astype(int), PLANE))


def slice_mirrored(scan: Original) -> Array:
    return scan.with_slice(lambda images: np.flip(images, int(scan.rng.choice(PLANE))))


def side_blanked(scan: Original) -> Array:
    """Outside the image, but padded back to its size, with the edge at any angle."""
    across_mm = scan.across_mm()
    reach_mm = across_mm[scan.masks.any((0, 1))].max()
    return np.asarray(scan.pixels * (across_mm < reach_mm - scan.rng.uniform(10, 30)))


def folded_contrast(scan: Original) -> Array:
    """As in an inversion recovery, where some tissue is nulled."""
    return np.asarray(np.abs(scan.pixels - scan.rng.uniform(0.3, 0.9) * scan.blood))


def no_motion(scan: Original) -> Array:
    return scan.noisy(np.broadcast_to(scan.pixels[:, :1], scan.pixels.shape), 0.02)


def two_beats(scan: Original) -> Array:
    return np.concatenate([scan.pixels, scan.pixels], 1)[:, ::2]


def part_of_a_beat(scan: Original) -> Array:
    return scan.pixels[:, : max(6, round(scan.rng.uniform(0.2, 0.5) * scan.pixels.shape[1]))]


def frames_shuffled(scan: Original) -> Array:
    return scan.rng.permutation(scan.pixels, 1)


TRAINING_SPOILERS: tuple[Spoiler, ...] = (
    noisy_slice,
    faint_slice,
    blurred_slice,
    dark_patch,
    slice_out_of_time,
    slice_of_another_level,
    slice_twice,
    lv_outside_image,
    rv_outside_image,
    strong_shading,
    noisy_stack,
    blurred_stack,
    ghosted_stack,
    equalised,
    ghosted_slice,
    dark_band,
    slice_left_out,
    slice_displaced,
)
# The forest never learns from these.
UNSEEN_SPOILERS: tuple[Spoiler, ...] = (
    striped_slice,
    two_noisy_slices,
    spoilt_image,
    frozen_slice,
    slices_exchanged,
    slice_mirrored,
    side_blanked,
    folded_contrast,
    no_motion,
)
WHOLE_BEAT_SPOILERS: tuple[Spoiler, ...] = (two_beats, part_of_a_beat, frames_shuffled)


def spoilers_for(cine: Cine) -> tuple[Spoiler, ...]:
    is_whole_beat = cine.pixels.shape[1] >= LEAST_FRAMES_OF_A_BEAT
    return TRAINING_SPOILERS + UNSEEN_SPOILERS + (WHOLE_BEAT_SPOILERS if is_whole_beat else ())


def spoilt(spoiler: Spoiler, original: Original) -> Cine:
    """Where the count of slices or frames has changed, the headers say nothing of it."""
    cine, pixels = original.cine, spoiler(original).astype(np.float32)
    slices, frames = pixels.shape[:2]
    if slices != len(cine.pixels):
        cine = replace(cine, slice_mm=np.arange(slices) * cine.slice_spacing_mm)
    if frames != cine.pixels.shape[1]:
        cine = replace(cine, time_ms=None)
    return replace(cine, pixels=pixels)


def wrongness(indices: Mapping[str, Any], sound: Mapping[str, Any]) -> float:
    """The largest error, as a multiple of what is still right. An index that is missing counts as 0."""
    errors = [
        abs((indices[name] or 0) / sound[name] - 1) / RIGHT_WITHIN_SHARE for name in SIZES if sound[name]
    ]
    return float(
        max([*errors, abs((indices["lv_ef_pct"] or 0) - sound["lv_ef_pct"]) / RIGHT_WITHIN_EF_POINTS])
    )
