"""Making each slice's labels whole shapes: one cavity in one wall, and one RV, without holes."""

import cv2
import numpy as np

from cohort.kernels.segmentation.outputs import LABELS_BELOW
from cohort.kernels.values import Array, Label

LV, MYOCARDIUM, RV = Label.LV.value, Label.MYOCARDIUM.value, Label.RV.value
STRAY_SHARE = 0.1


def parts_of(region: Array) -> tuple[int, Array]:
    """How many parts a boolean image has, and each pixel's part from 1 on. Corners don't join parts."""
    count, parts = cv2.connectedComponents(region.view(np.uint8), connectivity=4, ltype=cv2.CV_16U)
    return count - 1, parts


def solid(region: Array) -> Array:
    """The largest part of a boolean image, with its holes filled."""
    count, parts = parts_of(region)
    filled = (region if count < 2 else parts == np.bincount(parts[region]).argmax()).astype(np.uint8)
    if len(borders := cv2.findContours(filled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) > 1:
        cv2.drawContours(filled, [max(borders, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return filled.view(bool)


def whole_shapes(labels: Array) -> Array:
    """Of one (row, column) image."""
    left = solid((labels == LV) | (labels == MYOCARDIUM))
    cavity = solid(left & (labels == LV))
    if parts_of(left & ~cavity)[0] > 1:
        # A wall thinner than a pixel comes out in pieces. One pixel all round the cavity joins them.
        left = solid(left | cv2.dilate(cavity.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool))
    rv = solid((labels == RV) & ~left) & ~left
    return np.asarray(left * np.uint8(MYOCARDIUM) - cavity + rv * np.uint8(RV))


def drop_strays(labels: Array) -> None:
    """Clear small shapes that aren't joined to their ventricle, in base-first (slice, frame, row, column) labels.

    A large part beyond a gap stays: the gap is then a fault of one slice, for the checks to find.
    """
    in_heart = labels > 0
    for first, *_, last in (2 * own for own in LABELS_BELOW.values()):
        ventricle = (labels >= first.value) & (labels <= last.value)
        areas = np.count_nonzero(ventricle.reshape(*labels.shape[:2], -1), axis=2)
        is_joined = (ventricle[1:] & in_heart[:-1]).any((2, 3)) & (areas[:-1] > 0)
        runs = np.vstack([np.zeros_like(areas[0]), (~is_joined).cumsum(0)])
        run_areas = ((runs[:, None] == runs) * areas).sum(1)
        for index, frame in np.argwhere((areas > 0) & (run_areas < STRAY_SHARE * areas.sum(0))):
            labels[index, frame][ventricle[index, frame]] = Label.BACKGROUND


def around_heart(frames: Array) -> Array:
    """A view of a slice's (frame, row, column) labels, with one pixel to spare for a wall to grow into."""
    left, top, width, height = cv2.boundingRect(frames.max(0))
    return frames[:, max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]


def clean_up(labels: Array) -> Array:
    """Make (slice, frame, row, column) labels whole, in place. Returns the (slice, frame) pixels changed."""
    before = labels.copy()
    for frames in map(around_heart, labels):
        for frame in np.flatnonzero(frames.any((1, 2))):
            frames[frame] = whole_shapes(frames[frame])
    drop_strays(labels)
    return np.array([[np.count_nonzero(frame) for frame in frames] for frames in labels != before])
