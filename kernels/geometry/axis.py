"""The LV's axis through a stack, and the direction of its septum. Points are complex, as in `rays`."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.rays import LV_REACH_MM, STEP_MM, along_rays, ray_points
from cohort.kernels.values import Array, Label, VisitError

LEAST_SLICES = 3
# What a pixel weighs in a slice's centre, which should lie inside the cavity at both ED and ES.
WALL_WEIGHT, SOMETIMES_CAVITY_WEIGHT, ALWAYS_CAVITY_WEIGHT = 1e-3, 0.03, 1.0
# A slice's shift is ignored up to the first share of the largest slice's muscle, and believed from the second.
SLIVER_SHARE, WHOLE_RING_SHARE = 0.2, 0.6
MID_VENTRICLE = (1 / 6, 0.7)  # From base to apex.
CONTACT_MM = 4.0
SEPTUM_HALF_DEG = (45.0, 80.0)


@dataclass(frozen=True)
class LvAxis:
    """centres_mm: (slice,) a point inside each slice's cavity.

    shifts_mm: (slice,) how far each slice lies off the straight axis, as breath-holds differ.
    line: the straight axis, as its slope and its point at depth 0.
    septum_rad, septum_half_deg: the direction of mid-septum, and how far the septum reaches to either side.
    """

    centres_mm: Array
    shifts_mm: Array
    line: Array
    septum_rad: float
    septum_half_deg: float

    def points_mm(self, depth_mm: Array | float) -> Array:
        """(..., 3) x, y and depth of the straight axis."""
        points = np.polyval(self.line, depth_mm)
        return np.stack([points.real, points.imag, depth_mm], -1)


def slice_centres_mm(heart: Heart) -> tuple[Array, Array, Array]:
    """For each slice: a point in its cavity, the middle of its whole LV, and its area of muscle. 0 without an LV."""
    centres, middles = np.zeros((2, len(heart.masks)), complex)
    muscle_mm2 = np.zeros(len(heart.masks))
    for index, ed_and_es in enumerate(heart.masks[:, heart.phases]):
        ventricle = (ed_and_es == Label.LV.value) | (ed_and_es == Label.MYOCARDIUM.value)
        rows, columns = ventricle.any(0).nonzero()
        if not len(rows):
            continue
        points = columns * heart.pixel_mm[1] + 1j * rows * heart.pixel_mm[0]
        cavity = ed_and_es[:, rows, columns] == Label.LV.value
        weights = WALL_WEIGHT + SOMETIMES_CAVITY_WEIGHT * cavity.any(0) + ALWAYS_CAVITY_WEIGHT * cavity.all(0)
        centres[index] = np.average(points, weights=weights)
        middles[index] = np.average(points, weights=ventricle[:, rows, columns].sum(0))
        if cavity.any():
            muscle_mm2[index] = heart.areas_mm2[index, heart.phases, Label.MYOCARDIUM].mean()
    return centres, middles, muscle_mm2


def find_septum(heart: Heart, centres_mm: Array) -> tuple[float, float]:
    """Its direction in radians and half its span in degrees: where the RV touches the mid-ventricular LV at ED."""
    ed, directions = heart.phases[0], np.exp(1j * np.radians(np.arange(0, 360, 2)))
    with_cavity = np.flatnonzero(heart.areas_mm2[:, ed, Label.LV])
    first, stop = (share * len(with_cavity) for share in MID_VENTRICLE)
    contacts = []
    for index in with_cavity[int(first) : max(2, round(stop))]:
        points_mm = ray_points(centres_mm[index], directions, LV_REACH_MM)
        labels = along_rays(heart.masks[index, ed : ed + 1], heart.pixel_mm, points_mm)[..., 0]
        is_rv, lv_steps = labels == Label.RV, np.isin(labels, (Label.LV, Label.MYOCARDIUM)).sum(0)
        is_touching = is_rv.any(0) & (is_rv.argmax(0) - lv_steps < CONTACT_MM / STEP_MM)
        if is_touching.any():
            contacts.append(is_touching)
    if not contacts:
        raise VisitError("no 3D fit", "the RV doesn't touch the LV, so the segments have no anchor")
    contact_share = np.mean(contacts, 0)
    half_deg = np.clip(180 * contact_share.mean(), *SEPTUM_HALF_DEG)
    return float(np.angle(contact_share @ directions)), float(half_deg)


def find_lv_axis(heart: Heart) -> LvAxis:
    centres_mm, middles_mm, muscle_mm2 = slice_centres_mm(heart)
    if np.count_nonzero(muscle_mm2) < LEAST_SLICES:
        raise VisitError("no 3D fit", "fewer than three slices show the LV")
    line = np.polyfit(heart.depth_mm, middles_mm, 1, w=muscle_mm2)
    on_axis_mm = np.polyval(line, heart.depth_mm)
    # A sliver of ventricle in an end slice says little of where that slice lies.
    trust = np.interp(muscle_mm2 / muscle_mm2.max(), [SLIVER_SHARE, WHOLE_RING_SHARE], [0, 1])
    centres_mm = np.where(centres_mm != 0, centres_mm, on_axis_mm)
    return LvAxis(centres_mm, trust * (middles_mm - on_axis_mm), line, *find_septum(heart, centres_mm))
