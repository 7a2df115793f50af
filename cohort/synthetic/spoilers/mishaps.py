"""Further faults of single slices and of stacks. Neither the forest nor the rules' limits were fitted to these."""

import cv2
import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array
from cohort.synthetic.rescans import in_plane
from cohort.synthetic.spoilers.original import PLANE, Original
from cohort.synthetic.spoilers.timing import any_lag


def speckled_slice(scan: Original) -> Array:
    """Noise whose grains are wider than a pixel, as after the scanner's own interpolation."""

    def speckled(images: Array) -> Array:
        grains = ndimage.gaussian_filter(scan.rng.normal(size=images.shape), 1, axes=PLANE)
        return np.asarray(np.abs(images + scan.rng.uniform(0.2, 0.7) * scan.blood * grains / grains.std()))

    return scan.with_slice(speckled)


def noisy_end_slice(scan: Original) -> Array:
    index = int(scan.rng.choice(scan.levels[[0, -1]]))
    return scan.with_slice(lambda images: scan.noisy(images, scan.rng.uniform(0.3, 1.2)), index)


def undersampled_slice(scan: Original) -> Array:
    """Some lines of the raw data are lost, as when the heart beats irregularly."""

    def undersampled(images: Array) -> Array:
        axis = int(scan.rng.choice(PLANE))
        lines = np.fft.fft(images, axis=axis)
        is_lost = scan.rng.random(images.shape[axis]) < scan.rng.uniform(0.2, 0.6)
        np.moveaxis(lines, axis, 0)[is_lost] = 0
        return np.asarray(np.abs(np.fft.ifft(lines, axis=axis)))

    return scan.with_slice(undersampled)


def saturated_slice(scan: Original) -> Array:
    """The receiver's gain was too high, so that blood and muscle are both white."""
    return scan.with_slice(lambda images: np.minimum(images * scan.rng.uniform(3, 8), 1.2 * scan.blood))


def streaked_slice(scan: Original) -> Array:
    """Fast flow smears its signal along one line across the heart, in brighter and darker beads."""
    in_streak = np.exp(-(((scan.across_mm() - scan.rng.uniform(-25, 25)) / scan.rng.uniform(8, 20)) ** 2))

    def streaked(images: Array) -> Array:
        beads = ndimage.gaussian_filter(scan.rng.normal(size=images.shape), 3, axes=PLANE)
        strength = scan.rng.uniform(0.3, 0.9) * scan.blood
        return np.asarray(np.abs(images + strength * in_streak * beads / beads.std()))

    return scan.with_slice(streaked)


def slice_turned(scan: Original) -> Array:
    rows, columns = scan.pixels.shape[2:]
    turn = cv2.getRotationMatrix2D((columns / 2, rows / 2), scan.rng.uniform(40, 320), 1)
    return scan.with_slice(
        lambda images: in_plane(images[None], lambda image: cv2.warpAffine(image, turn, (columns, rows)))[0]
    )


def slice_over_its_neighbour(scan: Original) -> Array:
    """The same level was taken twice, in place of the next."""
    index = scan.any_level()
    other = index + 1 if index + 1 < len(scan.pixels) else index - 1
    return scan.with_slice(lambda _: scan.noisy(scan.pixels[other], 0.03), index)


def slice_moved(scan: Original) -> Array:
    """Taken out of the stack and put back at another place."""
    source, destination = scan.rng.choice(scan.levels, 2, replace=False)
    return np.insert(np.delete(scan.pixels, source, 0), destination, scan.pixels[source], 0)


def half_reversed(scan: Original) -> Array:
    first = scan.levels[len(scan.levels) // 2]
    return np.concatenate([scan.pixels[:first], scan.pixels[first:][::-1]])


def ungated_slice(scan: Original) -> Array:
    """The trigger failed, so every frame is a mixture of the whole beat."""
    return scan.with_slice(lambda images: scan.noisy(np.broadcast_to(images.mean(0), images.shape), 0.03))


def two_slices_out_of_time(scan: Original) -> Array:
    pixels, pair = scan.pixels.copy(), scan.rng.choice(scan.levels, 2, replace=False)
    pixels[pair] = np.roll(pixels[pair], any_lag(scan), 1)
    return pixels


def folded_over(scan: Original) -> Array:
    """The field of view was too small, so what lies beyond one edge comes in at the other."""
    axis = int(scan.rng.choice(PLANE))
    places = np.argwhere(scan.masks.any((0, 1)))[:, axis]
    edge = places.max() - round(scan.rng.uniform(8, 25) / scan.cine.pixel_mm[axis])
    inside, beyond = np.split(np.moveaxis(scan.pixels, axis, 0).copy(), [edge])
    inside[: len(beyond)] += beyond[: len(inside)]
    return np.moveaxis(inside, 0, axis)
