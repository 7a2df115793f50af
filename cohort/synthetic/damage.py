"""Ways to make a segmentation fail. Each takes a strength from 0 to 1.

Damage to masks imitates a wrong segmentation; damage to images makes the network itself go wrong.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cohort.kernels.metrics.overlap import dice
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.kernels.values import Array, Cine, Label

Damage = Callable[[Array, float, Generator], Array]
PLANE = (2, 3)
FAILURE_DICE = 0.8


def shifted(masks: Array, strength: float, rng: Generator) -> Array:
    angle = rng.uniform(0, 2 * np.pi)
    return np.roll(masks, np.rint(7 * strength * np.array([np.cos(angle), np.sin(angle)])).astype(int), PLANE)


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


def noisy(pixels: Array, strength: float, rng: Generator) -> Array:
    return np.asarray(np.abs(pixels + rng.normal(0, 1.6 * strength * pixels.std(), pixels.shape)))


def blurred(pixels: Array, strength: float, rng: Generator) -> Array:
    return np.asarray(ndimage.gaussian_filter(pixels, 4.5 * strength * rng.uniform(0.5, 1, 2), axes=PLANE))


def ghosted(pixels: Array, strength: float, rng: Generator) -> Array:
    return np.asarray(pixels + strength * np.roll(pixels, rng.integers(8, 40), rng.choice(PLANE)))


def striped(pixels: Array, strength: float, rng: Generator) -> Array:
    """As in tagging."""
    stripes = np.sin(np.arange(pixels.shape[3]) * rng.uniform(0.4, 1.2)) ** 2
    return np.asarray(pixels * (1 - strength * stripes))


def folded_contrast(pixels: Array, strength: float, rng: Generator) -> Array:
    """As in an inversion recovery, where some tissue is nulled."""
    return np.asarray(np.abs(pixels - np.quantile(pixels, 0.5 + 0.45 * strength)))


TRAINING_DAMAGE: tuple[Damage, ...] = (
    shifted,
    resized,
    warped,
    grown,
    slices_lost,
    sector_lost,
    leaked,
    noisy,
    blurred,
    ghosted,
)
UNSEEN_DAMAGE: tuple[Damage, ...] = (
    turned,
    slices_slipped,
    holed,
    ventricles_swapped,
    striped,
    folded_contrast,
)
IMAGE_DAMAGE = {noisy, blurred, ghosted, striped, folded_contrast}


def damaged(
    damage: Damage, cine: Cine, found: Segmentation, networks: tuple[Runner, Segmenter], rng: Generator
) -> tuple[Cine, Segmentation]:
    """`networks` are the locator and the segmenter. Raises VisitError where they then find no heart."""
    strength = rng.uniform(0.1, 1)
    if damage not in IMAGE_DAMAGE:
        return cine, replace(
            Segmentation.of_masks(cine, damage(found.masks, strength, rng), found.turn),
            evidence=found.evidence,
        )
    cine = replace(cine, pixels=damage(cine.pixels.astype(np.float32), strength, rng))
    return cine, segment(cine, locate(cine, networks[0]), networks[1])


def mean_dice(masks: Array, labels: Array) -> float:
    return float(np.nanmean([dice(masks == label.value, labels == label.value) for label in list(Label)[1:]]))
