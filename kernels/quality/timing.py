"""Whether the cine is one beat of a moving heart, with all slices in step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohort.kernels.quality.close_up import TINY, CloseUp
from cohort.kernels.values import Array, Finding, Label

OUT_OF_TIME, NOT_ONE_BEAT = "slice out of time", "not one heartbeat"

LEAST_MOTION = 0.1  # Of the contrast. The weakest sound hearts have about 0.2.
LEAST_MOTION_RATIO = 0.3
LEAST_FRAMES_FOR_BEAT = 6
FULL, EMPTY = 0.7, 0.3  # Of the way from the beat's one extreme to the other.
MOST_LEAP = 0.65  # A prospectively gated cine leaps over atrial filling, which is less.
MOST_LEAP_RATIO = 2.0
LEAST_FRAMES_FOR_CUTS = 12
MOST_STEP_RATIO = 2.5

CAVITY_SHARE = 0.25  # Of the widest cavity. In a smaller one the beat can't be followed.
BRIGHT_QUANTILE = 0.6
LEAST_CORRELATION = 0.8
MOST_LOST_STROKE = 0.7  # Of an average slice's.
MOST_LOST_EF_POINTS = 3.0
BASAL_TRUST = 0.5  # In systole the first slice may show an atrium, which fills as the ventricles empty.


def changes(view: CloseUp) -> Array:
    """(slice, frame, pixel) how each image departs from its slice's mean, whatever its own brightness."""
    images = (view.over_heart - view.over_heart.mean(-1, keepdims=True)) / view.contrast[..., None]
    return np.asarray(images - images.mean(1, keepdims=True))


def beat_curve(changing: Array) -> Array:
    """(frame,) the main way in which the images change, from 0 to 1. Either end may be systole."""
    products = (changing @ changing.swapaxes(1, 2)).sum(0)
    curve = np.linalg.eigh(products).eigenvectors[:, -1]
    return np.asarray((curve - curve.min()) / (np.ptp(curve) + TINY))


def beat_faults(curve: Array) -> Iterator[Finding]:
    """One beat is a closed loop: it passes once from full to empty and back, without a leap."""
    is_full = curve[(curve > FULL) | (curve < EMPTY)] > FULL
    beats = np.count_nonzero(is_full != np.roll(is_full, 1)) // 2
    steps = np.abs(np.roll(curve, -1) - curve)
    second, largest = np.sort(steps)[-2:]
    if beats > 1:
        yield Finding(NOT_ONE_BEAT, f"the heart fills and empties {beats} times")
    elif largest > MOST_LEAP and largest > MOST_LEAP_RATIO * second:
        frame = int(steps.argmax())
        message = f"from frame {frame} to frame {(frame + 1) % len(curve)}, a part of the beat is missing"
        yield Finding(NOT_ONE_BEAT, message, frame=frame)


def blood_curve(view: CloseUp, index: int) -> Array:
    """(frame,) roughly how much blood a slice shows, about its mean: muscle darkens the places it moves into."""
    pool = view.images[index][:, view.is_blood[index].any(0)]
    if not pool.size:
        return np.zeros(len(pool))
    bright = np.sort(pool, None)[int(BRIGHT_QUANTILE * pool.size)]
    amounts = np.minimum(pool / (bright + TINY), 1).sum(1)
    return np.asarray(amounts - amounts.mean())


def lost_strokes(view: CloseUp) -> Array:
    """(slice,) the share of the heart's stroke that each would add, were it shifted in time to fit the others."""
    slices = slices_with_cavity(view)
    curves = np.array([blood_curve(view, index) for index in slices])
    frames = np.arange(curves.shape[1])
    lagged = curves[:, (frames[:, None] + frames) % len(frames)]  # (slice, lag, frame)
    others = curves.sum(0) - curves
    others /= np.linalg.norm(others, axis=1, keepdims=True) + TINY
    strokes = np.einsum("slf,sf->sl", lagged, others)
    best, present = strokes.max(1), strokes[:, 0]
    # A slice through a valve follows a curve of another shape, which no shift would fit.
    would_fit = best > LEAST_CORRELATION * np.linalg.norm(curves, axis=1)
    lost = np.zeros(len(view.images))
    lost[slices] = would_fit * (best - present) / (best.sum() + TINY)
    lost[slices[0]] *= BASAL_TRUST
    return lost


def slices_with_cavity(view: CloseUp) -> Array:
    cavity_mm2 = view.heart.areas_mm2[:, :, Label.LV].max(1)
    return np.flatnonzero(cavity_mm2 >= CAVITY_SHARE * cavity_mm2.max())


@dataclass(frozen=True)
class Timing:
    """motion: (slice,) how much the images change through the beat, as a share of their contrast.

    steps: (slice, frame) how much they change to the next frame.
    agreement: (slice - 1,) the correlation of each slice's changes with the next one's.
    beat: (frame,) as `beat_curve` gives it. lost_strokes: (slice,) as the function of that name gives them.
    """

    motion: Array
    steps: Array
    agreement: Array
    beat: Array
    lost_strokes: Array

    @classmethod
    def of(cls, view: CloseUp) -> "Timing":
        changing = changes(view)
        steps = np.linalg.norm(np.roll(changing, -1, 1) - changing, axis=2)
        motion = np.sqrt(np.square(changing).mean((1, 2)))
        agreement = (changing[:-1] * changing[1:]).mean((1, 2)) / (motion[:-1] * motion[1:] + TINY)
        return cls(motion, steps, agreement, beat_curve(changing[view.in_heart]), lost_strokes(view))


def cine_faults(view: CloseUp, timing: Timing) -> Iterator[Finding]:
    if np.median(timing.motion[view.in_heart]) < LEAST_MOTION:
        yield Finding("no motion", "the heart looks the same in every frame")
    elif len(timing.beat) >= LEAST_FRAMES_FOR_BEAT:
        yield from beat_faults(timing.beat)


def slices_out_of_time(view: CloseUp, timing: Timing) -> Iterator[Finding]:
    slices, lv_ml = slices_with_cavity(view), view.heart.lv_curve
    ef_pct = 100 * np.ptp(lv_ml) / lv_ml.max()
    is_still = timing.motion < LEAST_MOTION_RATIO * view.beside(timing.motion).min(0)
    own_steps = np.quantile(timing.steps, 0.75, axis=1, keepdims=True)
    abruptness = timing.steps / (np.maximum(view.beside(timing.steps).max(0), own_steps) + TINY)
    for index in slices:
        number, lost = view.numbers[index], timing.lost_strokes[index]
        if is_still[index]:
            yield Finding(OUT_OF_TIME, f"slice {number} stands still while the others move", slice=number)
        elif lost * len(slices) > MOST_LOST_STROKE or lost * ef_pct > MOST_LOST_EF_POINTS:
            yield Finding(OUT_OF_TIME, f"slice {number} doesn't contract with the others", slice=number)
        elif len(lv_ml) >= LEAST_FRAMES_FOR_CUTS and abruptness[index].max() > MOST_STEP_RATIO:
            frame = int(abruptness[index].argmax())
            message = f"slice {number} changes abruptly after frame {frame}"
            yield Finding(OUT_OF_TIME, message, slice=number, frame=frame)
