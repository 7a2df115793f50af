"""Lines and outlines in a plane. The last axis of a point is (row, column)."""

import cv2
import numpy as np
from contourpy import LineType, contour_generator

from cohort.kernels.values import Array


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def cross(first: Array, second: Array) -> Array:
    """The signed area of the parallelogram that two vectors span."""
    return np.asarray(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0])


def length(lines: Array) -> Array:
    """Of (..., point, axis) lines."""
    return np.asarray(np.linalg.norm(np.diff(lines, axis=-2), axis=-1).sum(-1))


def area(polygons: Array) -> Array:
    """Of (..., point, 2) polygons."""
    return np.asarray(np.abs(cross(polygons, np.roll(polygons, -1, -2)).sum(-1)) / 2)


def evenly_spaced(line: Array, count: int) -> Array:
    """`count` points at equal steps along a (point, axis) line, from its first point to its last."""
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    steps = np.linspace(0, along[-1], count)
    return np.stack([np.interp(steps, along, coordinate) for coordinate in line.T], 1)


def outline(field: Array) -> Array:
    """(point, 2) around the largest region where an image is positive, to a fraction of a pixel.

    The last point repeats the first. There are no points if there is no such region.
    """
    left, top, width, height = cv2.boundingRect((field > 0).astype(np.uint8))
    if not width:
        return np.empty((0, 2))
    padded = np.full((field.shape[0] + 2, field.shape[1] + 2), -1.0)
    padded[1:-1, 1:-1] = field
    around = padded[top : top + height + 2, left : left + width + 2]
    lines = contour_generator(z=around, line_type=LineType.Separate).lines(0)
    rings = [np.asarray(ring) for ring in lines]
    largest = rings[0] if len(rings) == 1 else max(rings, key=lambda ring: float(area(ring)))
    return np.asarray(largest[:, ::-1] + [top - 1, left - 1])


def farthest_end(walls: Array, valve_centres: Array) -> Array:
    """(..., 2) the apex or roof of (..., point, 2) walls: the middle of the part farthest from the valve."""
    offsets = walls - valve_centres[..., None, :]
    distances = np.linalg.norm(offsets, axis=-1, keepdims=True)
    reach = distances.max(-2)
    weights = np.maximum(distances - 0.93 * reach[..., None, :], 0)
    return np.asarray(valve_centres + reach * unit((weights * offsets).sum(-2)))
