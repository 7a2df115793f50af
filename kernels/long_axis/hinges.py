"""Where a mask's valves hinge. Points are (row, column) in pixels."""

import cv2
import numpy as np

from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import cross, evenly_spaced, outline, unit
from cohort.kernels.values import Array

OUTLINE_POINTS = 160
CORNER_REACH = 5  # A corner's angle is measured over this many points on either side.
VALVE_SPANS = np.arange(10, 52)  # In points of the outline, of which a valve takes 6% to 32%.
LEAST_BORDER_PIXELS = 8


def straight_edge(chamber: Array, facing: Array | None = None) -> Array:
    """(2, 2) the ends of the edge at which a boolean mask was cut at its valve.

    That edge is long and straight, and has a corner at each end. It faces the direction `facing`, or
    without one lies across the chamber's long axis. The weights were chosen by looking at the results.
    """
    ring = outline(chamber - 0.5)
    ring = evenly_spaced(ring, OUTLINE_POINTS + 1)[:-1]
    arriving = unit(ring - np.roll(ring, CORNER_REACH, 0))
    leaving = np.roll(arriving, -CORNER_REACH, 0)
    turn = np.arctan2(cross(arriving, leaving), (arriving * leaving).sum(1))
    turn *= np.sign(turn.sum())

    # Every candidate edge, as (start, span).
    starts = np.arange(OUTLINE_POINTS)[:, None]
    ends = (starts + VALVE_SPANS) % OUTLINE_POINTS
    chord = ring[ends] - ring[starts]
    between = (starts[..., None] + VALVE_SPANS[:, None] * np.arange(1, 8) // 8) % OUTLINE_POINTS
    bulge = np.abs(cross(unit(chord)[:, :, None], ring[between] - ring[starts, None])).mean(2)
    length = np.linalg.norm(chord, axis=2)
    inward = ring.mean(0) - (ring[ends] + ring[starts]) / 2
    long_axis = np.linalg.svd(ring - ring.mean(0), full_matrices=False)[2][0]
    slant = (
        np.abs(unit(chord) @ long_axis)
        if facing is None
        else np.clip(1 + unit(inward) @ facing, 0, 1) ** 0.25
    )
    size = np.linalg.norm(ring - ring.mean(0), axis=1).max()
    merit = (
        np.minimum(turn[starts], 1.6)
        + np.minimum(turn[ends], 1.6)
        + 4 * np.minimum(length / size, 0.65)
        + 4 * np.linalg.norm(inward, axis=2) / size
        - 35 * bulge / np.maximum(length, 1)
        - 6 * slant**4
    )
    start, span = np.unravel_index(merit.argmax(), merit.shape)
    return np.asarray(ring[[start, ends[start, span]]])


def shared_edge(ventricle: Array, atrium: Array) -> Array | None:
    """(2, 2) the ends of the border between two boolean masks, or None if they hardly touch."""
    near_ventricle, near_atrium = (
        cv2.dilate(chamber.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0 for chamber in (ventricle, atrium)
    )
    border = np.argwhere((near_ventricle & atrium) | (near_atrium & ventricle)).astype(float)
    if len(border) < LEAST_BORDER_PIXELS:
        return None
    middle = border.mean(0)
    direction = np.linalg.svd(border - middle, full_matrices=False)[2][0]
    along = (border - middle) @ direction
    return np.asarray(middle + np.outer([along.min(), along.max()], direction))


def mitral_hinges(mask: Array) -> Array:
    """(2, 2) from the LV's straight edge. An atrium in the mask tells which way that edge faces."""
    ventricle, atrium = mask == Chamber.LV, mask == Chamber.LA
    if not atrium.any():
        return straight_edge(ventricle)
    return straight_edge(ventricle, unit(centre_of(atrium) - centre_of(ventricle)))


def tricuspid_hinges(mask: Array, mitral: Array) -> Array | None:
    """(2, 2), the free wall's first and then the septum's. None without a right atrium."""
    atrium = mask == Chamber.RA
    if atrium.sum() < LEAST_BORDER_PIXELS:
        return None
    hinges = shared_edge(mask == Chamber.RV, atrium)
    if hinges is None:
        hinges = straight_edge(atrium, unit(centre_of(mask == Chamber.LV) - mitral.mean(0)))
    return np.asarray(hinges[np.argsort(-np.linalg.norm(hinges - mitral.mean(0), axis=1))])


def centre_of(region: Array) -> Array:
    return np.asarray(np.argwhere(region).mean(0))
