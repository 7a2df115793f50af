"""Slices out of step, and cines that are not one beat of a moving heart."""

import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array, Label
from cohort.synthetic.spoilers.original import PLANE, Original


def any_lag(scan: Original) -> int:
    """From a quarter of the beat to three quarters, in frames."""
    return max(1, round(scan.rng.uniform(0.25, 0.75) * scan.pixels.shape[1] - 0.01))


def slice_out_of_time(scan: Original) -> Array:
    lag = any_lag(scan)
    return scan.with_slice(lambda images: np.roll(images, lag, 0))


def end_out_of_time(scan: Original) -> Array:
    """The trigger changed part of the way through the stack."""
    pixels, first = scan.pixels.copy(), scan.rng.choice(scan.levels[1:])
    pixels[first:] = np.roll(pixels[first:], any_lag(scan), 1)
    return pixels


def rv_frozen(scan: Original) -> Array:
    """The RV stands still beside a beating LV, so that the stroke volumes disagree."""
    rv, lv = (np.isin(scan.masks, labels).any(1) for labels in ([Label.RV], [Label.LV, Label.MYOCARDIUM]))
    region = ndimage.maximum_filter(rv, 9, axes=PLANE) & ~lv
    weight = ndimage.gaussian_filter(region.astype(np.float32), 1, axes=PLANE)[:, None]
    return np.asarray(scan.pixels + weight * (scan.pixels[:, :1] - scan.pixels))


def frozen_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(np.broadcast_to(images[0], images.shape), 0.01))


def no_motion(scan: Original) -> Array:
    return scan.noisy(np.broadcast_to(scan.pixels[:, :1], scan.pixels.shape), 0.02)


def two_beats(scan: Original) -> Array:
    return np.concatenate([scan.pixels, scan.pixels], 1)[:, ::2]


def more_than_a_beat(scan: Original) -> Array:
    frames = scan.pixels.shape[1]
    places = np.arange(frames) * scan.rng.uniform(1.3, 3)
    return scan.pixels[:, np.rint(places).astype(int) % frames]


def later_part_of_a_beat(scan: Original) -> Array:
    frames = scan.pixels.shape[1]
    later = np.roll(scan.pixels, -scan.rng.integers(1, frames), 1)
    return later[:, : max(6, round(scan.rng.uniform(0.3, 0.65) * frames))]


def part_of_a_beat(scan: Original) -> Array:
    return scan.pixels[:, : max(6, round(scan.rng.uniform(0.2, 0.5) * scan.pixels.shape[1]))]


def frames_shuffled(scan: Original) -> Array:
    return scan.rng.permutation(scan.pixels, 1)
