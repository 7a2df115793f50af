"""Ways to make masks wrong, as a failed segmentation is. Each takes a strength from 0 to 1."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cohort.kernels.metrics.overlap import dice
from cohort.kernels.values import Array, Label

Damage = Callable[[Array, float, Generator], Array]
PLANE = (2, 3)
FAILURE_DICE = 0.8


def shifted(masks: Array, strength: float, rng: Generator) -> Array:
    angle = rng.uniform(0, 2 * np.pi)
    shift_pixels = [round(7 * strength * along) for along in (np.cos(angle), np.sin(angle))]
    return np.roll(masks, shift_pixels, PLANE)


def remapped(masks: Array, place: Callable[[Array], Array]) -> Array:
    """Look each pixel up at another complex (row + column j) place, counted from the heart's centre."""
    centre = np.argwhere(masks.any((0, 1))).mean(0) @ [1, 1j]
    rows, columns = np.indices(masks.shape[2:])
    source = centre + place(rows + 1j * columns - centre)
    rows, columns = (
        np.rint(part).astype(int).clip(0, n - 1)
        for part, n in zip((source.real, source.imag), masks.shape[2:], strict=True)
    )
    return masks[:, :, rows, columns]


def resized(masks: Array, strength: float, rng: Generator) -> Array:
    return remapped(masks, lambda places: places * (1 + 0.3 * strength) ** rng.choice([-1, 1]))


def warped(masks: Array, strength: float, rng: Generator) -> Array:
    field = ndimage.gaussian_filter(rng.normal(size=(2, *masks.shape[2:])), rng.uniform(6, 14), axes=(1, 2))
    return remapped(masks, lambda places: places + 4 * strength * (field[0] + 1j * field[1]) / field.std())


def grown(masks: Array, strength: float, rng: Generator) -> Array:
    """One structure swells into the others, or shrinks from them."""
    label, size = rng.integers(0, len(Label)), 2 + round(4 * strength)
    return np.where(ndimage.maximum_filter(masks == label, size, axes=PLANE), label, masks).astype(np.uint8)


def slices_lost(masks: Array, strength: float, rng: Generator) -> Array:
    lost = rng.random(masks.shape[:2]) < 0.6 * strength
    labels = [[1, 2, 3], [3], [1, 2], [2]][rng.integers(4)]
    return np.asarray(masks * ~(np.isin(masks, labels) & lost[:, :, None, None]))


def sector_lost(masks: Array, strength: float, rng: Generator) -> Array:
    rows, columns = np.indices(masks.shape[2:]) - np.argwhere(masks.any((0, 1))).mean(0)[:, None, None]
    return np.asarray(
        masks * ((np.arctan2(rows, columns) + rng.uniform(0, 7)) % (2 * np.pi) > 2.5 * strength)
    )


def leaked(masks: Array, strength: float, rng: Generator) -> Array:
    field = ndimage.gaussian_filter(rng.normal(size=masks.shape), (1, 1, 7, 7))
    near = ndimage.maximum_filter(masks > 0, 25, axes=PLANE) & (masks == 0)
    return np.where(
        near & (field > np.quantile(field, 1 - 0.6 * strength)), rng.integers(1, 4), masks
    ).astype(np.uint8)


def turned(masks: Array, strength: float, rng: Generator) -> Array:
    return remapped(masks, lambda places: places * np.exp(0.6j * strength * rng.choice([-1, 1])))


def slices_slipped(masks: Array, strength: float, rng: Generator) -> Array:
    return np.roll(masks, rng.choice([-1, 1]) * (1 + round(strength)), 0)


def holed(masks: Array, strength: float, rng: Generator) -> Array:
    field = ndimage.gaussian_filter(rng.normal(size=masks.shape), 3, axes=PLANE)
    return np.asarray(masks * (field > np.quantile(field, 0.5 * strength)))


def ventricles_swapped(masks: Array, strength: float, rng: Generator) -> Array:
    swapped = (rng.random(len(masks)) < strength)[:, None, None, None]
    return np.where(swapped, np.array([0, 3, 2, 1], np.uint8)[masks], masks)


TRAINING_DAMAGE: tuple[Damage, ...] = (shifted, resized, warped, grown, slices_lost, sector_lost, leaked)
UNSEEN_DAMAGE: tuple[Damage, ...] = (turned, slices_slipped, holed, ventricles_swapped)


def mean_dice(masks: Array, labels: Array) -> float:
    """Over the structures that `labels` hold."""
    drawn = [label.value for label in list(Label)[1:] if (labels == label.value).any()]
    return float(np.mean([dice(masks == label, labels == label) for label in drawn]))
