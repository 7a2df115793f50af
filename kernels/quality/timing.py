"""Whether the cine is one beat of a moving heart, with all slices in step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohort.kernels.quality.close_up import TINY, CloseUp
from cohort.kernels.values import Array, Finding, Label

OUT_OF_TIME, NOT_ONE_BEAT = "slice out of time", "not one heartbeat"

LEAST_MOTION = 0.1  # Of the contrast. The weakest sound hearts have about 0.2.
LEAST_MOTION_RATIO = 0.3
LEAST_FRAMES_FOR_BEAT, LEAST_FRAMES_FOR_CURVE = 4, 6
FULL, EMPTY = 0.7, 0.3  # Of the way from the beat's one extreme to the other.
MOST_LEAP = 0.55  # A prospectively gated cine leaps over atrial filling, which is less.
MOST_LEAP_RATIO = 2.0
BREAK_RATIO = 1.4  # Of the next largest change in the images. A whole beat has about 1.05.
MID_STROKE_SHARE = 0.8  # Of the steepest step.
LEAST_FRAMES_FOR_CUTS = 12
MOST_STEP_RATIO = 2.5

CAVITY_SHARE = 0.25  # Of the widest cavity. In a smaller one the beat can't be followed.
BRIGHT_QUANTILE = 0.6
LEAST_CORRELATION = 0.8
MOST_LOST_STROKE = 0.7  # Of an average slice's.
MOST_LOST_EF_POINTS = 3.0
BASAL_TRUST = 0.5  # In systole the first slice may show an atrium, which fills as the ventricles empty.
CLEAR_AGREEMENT, MOST_AGREEMENT_LOST = 0.3, 0.4
CHANCE_AGREEMENT = 0.1
MOST_VALVE_RISE_MM = 3.0  # In systole the valves descend. In sound stacks they seem to rise by 1 mm at most.


def changes(view: CloseUp) -> Array:
    """(slice, frame, pixel) how each image departs from its slice's mean, whatever its own brightness."""
    images = (view.over_heart - view.over_heart.mean(-1, keepdims=True)) / view.contrast[..., None]
    return np.asarray(images - images.mean(1, keepdims=True))


def beat_curve(changing: Array) -> Array:
    """(frame,) the main way in which the images change, from 0 to 1. Either end may be systole."""
    products = (changing @ changing.swapaxes(1, 2)).sum(0)
    curve = np.linalg.eigh(products).eigenvectors[:, -1]
    return np.asarray((curve - curve.min()) / (np.ptp(curve) + TINY))


def beat_faults(curve: Array, image_steps: Array) -> Iterator[Finding]:
    """One beat is a closed loop: it passes once from full to empty and back, without a leap.

    A prospectively gated cine does break off, but late in diastole, and it starts again slowly from the R wave.
    image_steps: (frame,) how much the images change to the next frame.
    """
    is_full = curve[(curve > FULL) | (curve < EMPTY)] > FULL
    beats = np.count_nonzero(is_full != np.roll(is_full, 1)) // 2
    if beats > 1 and len(curve) >= LEAST_FRAMES_FOR_CURVE:
        yield Finding(NOT_ONE_BEAT, f"the heart fills and empties {beats} times")
        return

    steps = np.abs(np.roll(curve, -1) - curve)
    is_leap = steps.max() > MOST_LEAP and standing_out(steps) > MOST_LEAP_RATIO
    is_break = standing_out(image_steps) > BREAK_RATIO
    frame = int((steps if is_leap else image_steps).argmax())
    following = (frame + 1) % len(curve)
    if len(curve) < LEAST_FRAMES_FOR_CURVE:  # So few frames may leap in a whole beat too.
        is_partial = is_leap and is_break
    else:
        starts_mid_stroke = steps[following] > MID_STROKE_SHARE * np.delete(steps, frame).max()
        is_partial = is_leap or (is_break and starts_mid_stroke)
    if is_partial:
        message = f"from frame {frame} to frame {following}, a part of the beat is missing"
        yield Finding(NOT_ONE_BEAT, message, frame=frame)


def standing_out(values: Array) -> float:
    """The largest over the second largest."""
    second, largest = np.sort(values)[-2:]
    return float(largest / (second + TINY))


def agreement_by_lag(changing: Array, motion: Array) -> Array:
    """(slice - 1, lag) the correlation of each slice's changes with the next one's, that many frames later."""
    frames = np.arange(changing.shape[1])
    products = changing[:-1] @ changing[1:].swapaxes(1, 2) / changing.shape[2]
    by_lag = products[:, frames, (frames[:, None] + frames) % len(frames)].mean(-1)
    return np.asarray(by_lag / (motion[:-1] * motion[1:] + TINY)[:, None])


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
    agreement, beat, lost_strokes: as `agreement_by_lag`, `beat_curve` and `lost_strokes` give them.
    """

    motion: Array
    steps: Array
    agreement: Array
    beat: Array
    lost_strokes: Array

    @classmethod
    def of(cls, view: CloseUp) -> Timing:
        changing = changes(view)
        steps = np.linalg.norm(np.roll(changing, -1, 1) - changing, axis=2)
        motion = np.sqrt(np.square(changing).mean((1, 2)))
        agreement = agreement_by_lag(changing, motion)
        return cls(motion, steps, agreement, beat_curve(changing[view.in_heart]), lost_strokes(view))


def cine_faults(view: CloseUp, timing: Timing) -> Iterator[Finding]:
    if np.median(timing.motion[view.in_heart]) < LEAST_MOTION:
        yield Finding("no motion", "the heart looks the same in every frame")
    elif len(timing.beat) >= LEAST_FRAMES_FOR_BEAT:
        yield from beat_faults(timing.beat, timing.steps[view.in_heart].sum(0))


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


def base_out_of_time(view: CloseUp, timing: Timing, depths_mm: Array | None) -> Iterator[Finding]:
    """The valves pass through the first slice, so its blood tells little. Its walls still move with the next.

    depths_mm: (slice, frame, valve) how far below the valves each image looks, if a network saw them.
    """
    first, (ed, es) = slices_with_cavity(view)[0], view.heart.phases
    number = view.numbers[first]
    if depths_mm is not None and np.mean(depths_mm[first, es] - depths_mm[first, ed]) > MOST_VALVE_RISE_MM:
        yield Finding(
            OUT_OF_TIME, f"slice {number} shows diastole when the others show systole", slice=number
        )
    elif first < len(timing.agreement):
        by_lag = timing.agreement[first]
        if by_lag.max() > CLEAR_AGREEMENT and by_lag.max() - by_lag[0] > MOST_AGREEMENT_LOST:
            yield Finding(OUT_OF_TIME, f"slice {number} doesn't move with the next", slice=number)


def have_company(view: CloseUp, timing: Timing, late: list[Finding]) -> bool:
    """Whether one of those slices moves with a neighbour, which is then out of time too, however little it shows."""
    is_late = np.array([any(each.slice == number for each in late) for number in view.numbers])
    at_present, at_best = timing.agreement[:, 0], timing.agreement.max(1)
    in_step = at_present > np.maximum(CHANCE_AGREEMENT, at_best - CHANCE_AGREEMENT)
    return bool((in_step & (is_late[:-1] != is_late[1:])).any())
