"""Whether the cine is one beat of a moving heart."""

from collections.abc import Iterator

import numpy as np

from cohort.kernels.quality.close_up import TINY, CloseUp
from cohort.kernels.quality.timing import Timing
from cohort.kernels.values import Array, Finding

NOT_ONE_BEAT = "not one heartbeat"

LEAST_MOTION = 0.1  # Of the contrast. The weakest sound hearts have about 0.2.
LEAST_FRAMES_FOR_BREAKS, LEAST_FRAMES_FOR_CURVE = 4, 6
FULL, EMPTY = 0.7, 0.3  # Of the way from the beat's one extreme to the other.
LEAST_REFILLED = (
    0.45  # Of the stroke. A prospectively gated cine lacks atrial filling, which is less than the rest.
)
MID_STROKE_SHARE = 0.85  # Of fast ejection. The first step after the R wave has 0.75 or less.
# A step from one frame to the next, over the largest other one or over those beside it; and over the way from
# the frame before it to the frame after, which is about 0.5 where the heart moves on smoothly.
LONG_STEP, LONG_STEP_TURN = 1.3, 0.75
SUDDEN_STEP, SUDDEN_STEP_TURN = 1.5, 1.0
FEW_FRAMES_ALLOWANCE = 2.2


def beat_count(curve: Array) -> int:
    """How often a (frame,) curve from 0 to 1 passes from full to empty and back."""
    is_full = curve[(curve > FULL) | (curve < EMPTY)] > FULL
    return int(np.count_nonzero(is_full != np.roll(is_full, 1)) // 2)


def breaks(distances: Array) -> Array:
    """The frames from which the next doesn't follow on, by their (frame, frame) distances.

    A whole beat is a closed loop. The two ends of a part of one may have the same volume, but not the same
    shape, as the heart doesn't fill the way that it empties.
    """
    frames = np.arange(len(distances))
    steps = distances[frames - 1, frames]
    turns = steps / (distances[frames - 2, np.roll(frames, -1)] + TINY)
    if len(frames) == LEAST_FRAMES_FOR_BREAKS:  # All of systole may then be one step.
        turns /= FEW_FRAMES_ALLOWANCE
    beside = np.maximum(np.roll(steps, 1), np.roll(steps, -1))
    is_long = (steps > LONG_STEP * np.sort(steps)[-2]) & (turns > LONG_STEP_TURN)
    is_sudden = (steps > SUDDEN_STEP * beside) & (turns > SUDDEN_STEP_TURN) & (steps > np.median(steps))
    return np.flatnonzero(np.roll(is_long | is_sudden, -1))


def waits_for_r_wave(lv_ml: Array, frame: int) -> bool:
    """Whether a break after that frame is prospective gating's, which loses neither ED nor ES.

    Such a cine stops when the LV has mostly filled, and starts again from a full one that has yet to eject.
    """
    fullness = np.roll((lv_ml - lv_ml.min()) / (np.ptp(lv_ml) + TINY), -frame - 1)
    ejected = -np.diff(fullness)
    fast = np.sort(ejected)[-2]  # The largest step may be a basal slice that leaves the masks all at once.
    starts_at_rest = ejected[0] < MID_STROKE_SHARE * fast
    return bool(fullness[-1] > LEAST_REFILLED and fullness[0] > FULL and starts_at_rest)


def cine_faults(view: CloseUp, timing: Timing) -> Iterator[Finding]:
    frames = len(timing.beat)
    if np.median(timing.motion[view.in_heart]) < LEAST_MOTION:
        yield Finding("no motion", "the heart looks the same in every frame")
    elif frames >= LEAST_FRAMES_FOR_CURVE and (beats := beat_count(timing.beat)) > 1:
        yield Finding(NOT_ONE_BEAT, f"the heart fills and empties {beats} times")
    elif frames >= LEAST_FRAMES_FOR_BREAKS:
        for frame in breaks(timing.distances[view.in_heart].sum(0)).tolist():
            if not waits_for_r_wave(view.heart.lv_curve, frame):
                message = f"from frame {frame} to frame {(frame + 1) % frames}, a part of the beat is missing"
                yield Finding(NOT_ONE_BEAT, message, frame=frame)
                return
