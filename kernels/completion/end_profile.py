"""What the slice areas say of one end of a stack. `heart` always has that end first."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cohort.kernels.completion.shortfall import ED
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.values import Array, Label

PROBE_DEPTHS_MM = (0.0, 10.0, 20.0, 30.0)
LEAST_CAVITY_MM2 = 20.0
SMALL_AREA_MM2 = 50.0


@dataclass(frozen=True)
class EndProfile:
    """All that the coverage model knows of an end.

    probed_mm2: (depth, phase, structure) areas at PROBE_DEPTHS_MM. largest_mm2: (phase, structure).
    seen_mm: (slice, phase) the outermost slice's level, by what the detector makes of each of three slices.
    by_valves_mm: (phase, valve) its level by the segmenter's planes, where there are any.
    """

    spacing_mm: float
    probed_mm2: Array
    largest_mm2: Array
    seen_mm: Array
    by_valves_mm: Array | None

    @classmethod
    def of(cls, heart: Heart, seen_levels_mm: Array, valves_mm: Array | None) -> EndProfile:
        inward_mm = heart.depth_mm[heart.outer_trio] - heart.depth_mm[0]
        return cls(
            spacing_mm=heart.spacing_mm,
            probed_mm2=probed_areas_mm2(heart),
            largest_mm2=heart.areas_mm2[:, heart.phases, Label.LV :].max(0),
            seen_mm=seen_levels_mm - inward_mm[:, None],
            by_valves_mm=None if valves_mm is None else level_below_mm(heart, valves_mm[heart.phases]),
        )

    @property
    def ml_per_mm(self) -> Array:
        """(phase, structure) about what a length of this heart holds. Errors of completion grow with it.

        ED's area counts at ES too, as a cavity that all but closes in these slices may be open in the missing ones.
        """
        return np.asarray(((self.largest_mm2 + self.largest_mm2[ED]) / 2 + SMALL_AREA_MM2) / 1000)


def level_below_mm(heart: Heart, plane_mm: Array) -> Array:
    """The first slice's level, if the ventricle ends at that plane."""
    return np.asarray(heart.depth_mm[0] + heart.spacing_mm / 2 - plane_mm)


def reaches_past_ventricle(heart: Heart) -> bool:
    return bool(heart.areas_mm2[0, heart.phases[ED], Label.LV] < LEAST_CAVITY_MM2)


def probed_areas_mm2(heart: Heart) -> Array:
    """(depth, ED and ES, structure), at fixed depths so that the slice spacing doesn't matter."""
    areas = heart.areas_mm2[:, heart.phases, 1:].reshape(len(heart.depth_mm), -1)
    probed = [np.interp(PROBE_DEPTHS_MM, heart.depth_mm, column) for column in areas.T]
    return np.transpose(probed).reshape(-1, 2, 3)


def ring_shape(mask: Array) -> tuple[float, float]:
    """The share of the cavity's edge that has muscle behind it, and the cavity's roundness."""
    cavity = mask == Label.LV.value
    if cavity.sum() < 4:
        return 0.0, 0.0
    box = tuple(slice(max(0, places.min() - 1), places.max() + 2) for places in cavity.nonzero())
    mask, cavity = mask[box], cavity[box]
    edge = ndimage.binary_dilation(cavity) & ~cavity
    minor, major = np.linalg.eigvalsh(np.cov(cavity.nonzero()))
    return float((mask[edge] == Label.MYOCARDIUM).mean()), float(np.sqrt(max(minor, 0) / major))
