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


def slice_a_little_late(scan: Original) -> Array:
    """Or early, as when the trigger fell on another wave of the ECG."""
    lag = round(scan.rng.choice([-1, 1]) * scan.rng.uniform(0.08, 0.25) * scan.pixels.shape[1])
    return scan.with_slice(lambda images: np.roll(images, lag, 0))


def slice_backwards(scan: Original) -> Array:
    return scan.with_slice(lambda images: images[::-1])


def slice_at_another_rate(scan: Original) -> Array:
    """It shows half a beat, or two beats, while the others show one."""
    frames = scan.pixels.shape[1]
    places = (np.arange(frames) * scan.rng.choice([0.5, 2])).astype(int) % frames
    return scan.with_slice(lambda images: images[places])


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


def frames_lost(scan: Original) -> Array:
    """A run of them, from anywhere in the beat."""
    frames = scan.pixels.shape[1]
    lost = scan.rng.integers(frames) + np.arange(round(scan.rng.uniform(0.2, 0.5) * frames))
    return np.delete(scan.pixels, lost % frames, 1)


def frames_shuffled(scan: Original) -> Array:
    return scan.rng.permutation(scan.pixels, 1)
