"""Noise, blur, lost signal and artefacts, in one slice or in all."""

import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array
from cohort.synthetic.spoilers.original import PLANE, Original


def noisy_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(images, scan.rng.uniform(0.2, 0.8)))


def two_noisy_slices(scan: Original) -> Array:
    pixels, index = scan.pixels.copy(), min(scan.any_level(), len(scan.pixels) - 2)
    pixels[index : index + 2] = scan.noisy(pixels[index : index + 2], scan.rng.uniform(0.3, 0.7))
    return pixels


def spoilt_image(scan: Original) -> Array:
    """One slice in the first frame alone, which is usually ED."""
    pixels, index = scan.pixels.copy(), scan.any_level()
    pixels[index, 0] = scan.noisy(pixels[index, 0] * scan.rng.uniform(0, 1), 0.4)
    return pixels


def faint_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: scan.noisy(images * scan.rng.uniform(0, 0.3), 0.04))


def blank_slice(scan: Original) -> Array:
    return scan.with_slice(np.zeros_like)


def blurred_slice(scan: Original) -> Array:
    sigma = scan.rng.uniform(2, 6) / np.array(scan.cine.pixel_mm)
    return scan.with_slice(lambda images: ndimage.gaussian_filter(images, sigma, axes=PLANE))


def dark_patch(scan: Original) -> Array:
    """As beside a sternal wire or a clip."""
    distance_mm = np.hypot(*(scan.offsets_mm - scan.rng.normal(0, 12, (2, 1, 1))))
    kept = 1 - np.exp(-((distance_mm / scan.rng.uniform(18, 40)) ** 4))
    return scan.with_slice(lambda images: scan.noisy(images * kept, 0.02))


def dim_patch(scan: Original) -> Array:
    """Over any part of either ventricle, and with some signal left."""
    index = scan.any_level()
    middle_mm = scan.rng.choice(scan.offsets_mm[:, scan.masks[index].any(0)], axis=1)
    distance_mm = np.hypot(*(scan.offsets_mm - middle_mm[:, None, None]))
    kept = 1 - scan.rng.uniform(0.55, 1) * np.exp(-((distance_mm / scan.rng.uniform(15, 45)) ** 4))
    return scan.with_slice(lambda images: scan.noisy(images * kept, 0.02), index)


def band_in_slice(scan: Original) -> Array:
    kept = np.where(np.abs(scan.across_mm() - scan.rng.uniform(-25, 25)) < scan.rng.uniform(6, 20), 0.05, 1)
    return scan.with_slice(lambda images: scan.noisy(images * kept, 0.02))


def half_slice_dark(scan: Original) -> Array:
    """As when a coil element fails."""
    kept = np.interp(scan.across_mm(), np.array([-10, 10]) + scan.rng.uniform(-20, 20), [0.1, 1])
    return scan.with_slice(lambda images: scan.noisy(images * kept, 0.02))


def striped_slice(scan: Original) -> Array:
    """As from a spike in the raw data."""
    stripes = scan.rng.uniform(0.3, 0.8) * scan.blood * np.sin(scan.across_mm() * scan.rng.uniform(0.3, 1.5))
    return scan.with_slice(lambda images: np.abs(images + stripes))


def ghost(images: Array, scan: Original) -> Array:
    axis = int(scan.rng.choice(PLANE))
    shift = round(scan.rng.uniform(15, 60) / scan.cine.pixel_mm[axis])
    return np.asarray(images + scan.rng.uniform(0.3, 0.9) * np.roll(images, shift, axis))


def ghosted_slice(scan: Original) -> Array:
    return scan.with_slice(lambda images: ghost(images, scan))


def ghosted_stack(scan: Original) -> Array:
    """As from breathing, or from tissue that folds over."""
    return ghost(scan.pixels, scan)


def noisy_stack(scan: Original) -> Array:
    return scan.noisy(scan.pixels, scan.rng.uniform(0.1, 0.5))


def blurred_stack(scan: Original) -> Array:
    sigma = scan.rng.uniform(1.5, 6, 2) / scan.cine.pixel_mm
    return np.asarray(ndimage.gaussian_filter(scan.pixels, sigma, axes=PLANE))


def strong_shading(scan: Original) -> Array:
    return np.asarray(scan.pixels * 2 ** (scan.across_mm().clip(-100, 100) / scan.rng.uniform(25, 45)))


def dark_band(scan: Original) -> Array:
    """Through all slices, as off resonance."""
    from_band_mm = scan.across_mm() - scan.rng.uniform(0, 25)
    return np.asarray(scan.pixels * (1 - 0.9 * np.exp(-((from_band_mm / scan.rng.uniform(5, 12)) ** 2))))


def equalised(scan: Original) -> Array:
    """As in pictures that were made for viewing: every grey is equally common around the heart."""
    near = scan.pixels[:, :, np.hypot(*scan.offsets_mm) < 90]
    greys = np.linspace(0, 1, 65)
    return np.asarray(np.interp(scan.pixels, np.quantile(near, greys), greys))


def folded_contrast(scan: Original) -> Array:
    """As in an inversion recovery, where some tissue is nulled."""
    return np.asarray(np.abs(scan.pixels - scan.rng.uniform(0.3, 0.9) * scan.blood))
