"""Where a long-axis view lies in the short-axis stack, once its own breath-hold is taken out.

The stack's coordinates are (x, y, depth) in millimetres: along its columns, along its rows, and from the base.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from cohort.kernels.geometry.axis import LvAxis
from cohort.kernels.geometry.beat import covers_beat, frame_phases
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import unit
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.values import Array, Cine, Label

DEPTH = 2
DOWN_THE_STACK = np.array([0.0, 0, 1])
STEP_MM = 2.0
PROFILE_MM = np.arange(-56, 57, STEP_MM)
IN_PLANE_MM, THROUGH_PLANE_MM = np.arange(-20, 21, STEP_MM), np.arange(-12, 13, STEP_MM)
# What a 10 mm shift costs in correlation. A shift that the images hardly favour is not made.
SHIFT_COST = 0.01
BETTER_TIMING = 0.15  # The gain in correlation for which one cine is taken to start later in the beat.


@dataclass(frozen=True)
class Plane:
    """to_space: (3, 3) from a view's (row, column, 1) millimetres to three dimensions."""

    to_space: Array

    @classmethod
    def of(cls, cine: Cine, to_patient: Array | None = None) -> Plane:
        """In patient coordinates, or in those that `to_patient` starts from."""
        affine = cine.affine if to_patient is None else np.linalg.inv(to_patient) @ cine.affine
        return cls(affine[:3, [1, 0, 3]] / [*cine.pixel_mm, 1])

    @property
    def normal(self) -> Array:
        return unit(np.cross(self.to_space[:, 0], self.to_space[:, 1]))

    def in_space(self, points_mm: Array) -> Array:
        return np.asarray(points_mm @ self.to_space[:, :2].T + self.to_space[:, 2])

    def in_view(self, points_mm: Array) -> Array:
        return np.asarray((points_mm - self.to_space[:, 2]) @ np.linalg.pinv(self.to_space[:, :2]).T)

    def distance_mm(self, points_mm: Array) -> Array:
        return np.asarray((points_mm - self.to_space[:, 2]) @ self.normal)

    def moved(self, shift_mm: Array) -> Plane:
        return replace(self, to_space=self.to_space + np.outer(shift_mm, [0, 0, 1]))


@dataclass(frozen=True)
class Placement:
    """plane: in the stack's coordinates, with `shift_mm` already added.

    agreement: the correlation of the view with the slices, along the lines where they cross.
    timing: (stack frame, view frame) weights that give a view's curve at the stack's frames.
    to_patient: (4, 4) from the stack's coordinates.
    """

    plane: Plane
    shift_mm: Array
    agreement: float
    timing: Array
    to_patient: Array

    def in_stack(self, points_mm: Array) -> Array:
        """(stack frame, ..., 3) from a view's (frame, ..., 2) points."""
        return self.plane.in_space(np.tensordot(self.timing, points_mm, 1))

    def in_patient(self, points_mm: Array) -> Array:
        """The same, in patient coordinates."""
        return np.asarray(self.in_stack(points_mm) @ self.to_patient[:3, :3].T + self.to_patient[:3, 3])


def timing_weights(view: Cine, outlines: Outlines, phases: Array, lv_ml: Array) -> Array:
    """(frame, view frame) weights, linear in phase, for frames with those phases and LV volumes.

    Both cines normally start at the R wave. If the LV's curves say otherwise, they are lined up by those.
    """
    own, frames = frame_phases(view), view.pixels.shape[1]
    period = 1 if covers_beat(own) else None

    def weights(lag: float) -> Array:
        wanted = (phases + lag) % 1
        return np.transpose([np.interp(wanted, own, frame, period=period) for frame in np.eye(frames)])

    lv_mm2 = outlines.area_mm2(Chamber.LV)
    lags = np.arange(frames) / frames
    curves = np.interp((phases + lags[:, None]) % 1, own, lv_mm2, period=period)
    likeness = standardised(curves) @ standardised(lv_ml)
    return weights(lags[likeness.argmax()] if likeness.max() > likeness[0] + BETTER_TIMING else 0)


def standardised(profiles: Array) -> Array:
    """Along the last axis, so that a dot product of two is their correlation."""
    return unit(profiles - profiles.mean(-1, keepdims=True))


def sampled(image: Array, pixel_mm: tuple[float, float], points_mm: Array) -> Array:
    """The root of the signal at (..., 2) places, as bright fat would otherwise decide the correlation."""
    places = np.moveaxis(points_mm / pixel_mm, -1, 0)
    values = ndimage.map_coordinates(image.astype(np.float32) - image.min(), places, order=1, mode="nearest")
    return np.asarray(np.sqrt(values))


def peak_mm(scores: Array, best: tuple[int, ...], axis: int, shifts_mm: Array) -> float:
    """The top of the parabola through the best score and its two neighbours along one axis."""
    index = best[axis]
    if index in (0, len(shifts_mm) - 1):
        return float(shifts_mm[index])
    before, here, after = (scores[*best[:axis], index + step, *best[axis + 1 :]] for step in (-1, 0, 1))
    return float(shifts_mm[index] + STEP_MM * (after - before) / max(2 * (2 * here - before - after), 1e-9))


def place(view: Cine, outlines: Outlines, heart: Heart, axis: LvAxis, timing: Array) -> Placement:
    """Try every shift of the view, and keep the one at which it looks most like the slices that it crosses.

    Only images are compared, at ED and ES, so the two networks' conventions play no part.
    """
    plane = Plane.of(view, heart.to_patient)
    along = unit(np.cross(DOWN_THE_STACK, plane.normal))  # The lines where the view crosses the slices.
    down, aside = np.cross(plane.normal, along), np.cross(along, DOWN_THE_STACK)
    slices = np.flatnonzero(heart.areas_mm2[:, heart.phases[0], Label.LV])
    centres = axis.points_mm(heart.depth_mm[slices])
    centres -= np.outer(plane.distance_mm(centres) / (aside @ plane.normal), aside)

    wide_mm = np.arange(PROFILE_MM[0] + IN_PLANE_MM[0], PROFILE_MM[-1] + IN_PLANE_MM[-1] + 1, STEP_MM)
    in_view = plane.in_view(
        centres[:, None, None] - IN_PLANE_MM[:, None, None] * down + wide_mm[:, None] * along
    )
    in_slices = centres[:, None, None] + THROUGH_PLANE_MM[:, None, None] * aside + PROFILE_MM[:, None] * along
    correlations = []
    for frame, view_frame in zip(heart.phases, outlines.phases, strict=True):
        wide = sampled(view.pixels[0, view_frame], view.pixel_mm, in_view)
        ours = standardised(sliding_window_view(wide, len(PROFILE_MM), -1)[:, :, ::-1])
        for index, profiles, points in zip(slices, ours, in_slices, strict=True):
            theirs = standardised(sampled(heart.pixels[index, frame], heart.pixel_mm, points[..., [1, 0]]))
            correlations.append(profiles @ theirs.T)

    agreement, grids = np.mean(correlations, 0), (IN_PLANE_MM, IN_PLANE_MM, THROUGH_PLANE_MM)
    scores = agreement - SHIFT_COST * sum((grid / 10) ** 2 for grid in np.ix_(*grids))
    best = tuple(int(index) for index in np.unravel_index(scores.argmax(), scores.shape))
    peaks_mm = np.array([peak_mm(scores, best, number, grid) for number, grid in enumerate(grids)])
    shift_mm = peaks_mm @ [down, along, aside]
    return Placement(plane.moved(shift_mm), shift_mm, float(agreement[best]), timing, heart.to_patient)
