"""Slices in the wrong place, and images that don't hold the whole heart."""

import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array, Label
from cohort.synthetic.spoilers.original import PLANE, Original


def slice_of_another_level(scan: Original) -> Array:
    index = scan.any_level()
    other = scan.rng.choice([level for level in range(len(scan.pixels)) if abs(level - index) > 1])
    return scan.with_slice(lambda _: scan.noisy(scan.pixels[other], 0.02), index)


def slice_twice(scan: Original) -> Array:
    index = scan.any_level()
    return np.insert(scan.pixels, index, scan.noisy(scan.pixels[index], 0.02), 0)


def slices_exchanged(scan: Original) -> Array:
    pixels, pair = scan.pixels.copy(), scan.rng.choice(scan.levels, 2, replace=False)
    pixels[pair] = pixels[pair[::-1]]
    return pixels


def slices_interleaved(scan: Original) -> Array:
    """In the order in which some scanners take them: every second one, and then the rest."""
    return np.concatenate([scan.pixels[::2], scan.pixels[1::2]])


def neighbours_exchanged(scan: Original) -> Array:
    pixels, index = scan.pixels.copy(), min(scan.any_level(), len(scan.pixels) - 2)
    pixels[[index, index + 1]] = pixels[[index + 1, index]]
    return pixels


def end_slice_moved(scan: Original) -> Array:
    """From one end of the stack to the other."""
    return np.roll(scan.pixels, scan.rng.choice([-2, -1, 1, 2]), 0)


def run_twice(scan: Original) -> Array:
    """Two slices were taken again, and both copies were kept."""
    index = min(scan.any_level(), len(scan.pixels) - 2)
    return np.insert(scan.pixels, [index, index], scan.noisy(scan.pixels[index : index + 2], 0.03), 0)


def slice_retaken(scan: Original) -> Array:
    """Doubled, as by another breath-hold: the copy is shifted, and has its own gain and noise."""
    index = scan.any_level()
    shift_pixels = (0, *scan.rng.normal(0, 3, 2) / scan.cine.pixel_mm)
    copy = ndimage.shift(scan.pixels[index], shift_pixels, order=1) * scan.rng.uniform(0.9, 1.1)
    return np.insert(scan.pixels, index, scan.noisy(copy, 0.04), 0)


def slice_left_out(scan: Original) -> Array:
    """The others close up, so that their positions don't show the gap."""
    return np.delete(scan.pixels, scan.rng.choice(scan.levels[1:-1]), 0)


def slice_displaced(scan: Original) -> Array:
    shift = np.rint(scan.rng.choice([-1, 1], 2) * scan.rng.uniform(10, 30, 2) / scan.cine.pixel_mm)
    return scan.with_slice(lambda images: np.roll(images, shift.astype(int), PLANE))


def slice_mirrored(scan: Original) -> Array:
    return scan.with_slice(lambda images: np.flip(images, int(scan.rng.choice(PLANE))))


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


def any_side_outside_image(scan: Original) -> Array:
    axis, is_far_side = int(scan.rng.choice(PLANE)), scan.rng.random() < 0.5
    places = np.argwhere(scan.masks.any((0, 1)))[:, axis]
    depth = round(scan.rng.uniform(8, 35) / scan.cine.pixel_mm[axis])
    kept = (
        range(places.max() - depth) if is_far_side else range(places.min() + depth, scan.pixels.shape[axis])
    )
    return scan.pixels.take(kept, axis)


def side_blanked(scan: Original) -> Array:
    """Outside the image, but padded back to its size, with the edge at any angle."""
    across_mm = scan.across_mm()
    reach_mm = across_mm[scan.masks.any((0, 1))].max()
    return np.asarray(scan.pixels * (across_mm < reach_mm - scan.rng.uniform(10, 30)))
