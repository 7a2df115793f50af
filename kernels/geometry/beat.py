"""Curves that repeat with the heartbeat. A frame's phase is its time as a share of the beat."""

import numpy as np

from cohort.kernels.values import Array, Cine

WHOLE_BEAT_SHARE = 0.9
STIFFNESS = 1e-7  # Only enough to steady a curve over a part of the beat that has no frames.


def frame_phases(cine: Cine) -> Array:
    """(frame,) by the frames' real times. A prospectively gated cine ends before the beat does."""
    frames = cine.pixels.shape[1]
    if cine.time_ms is not None and cine.heart_rate_bpm and (np.diff(cine.time_ms) > 0).all():
        return np.asarray((cine.time_ms - cine.time_ms[0]) * cine.heart_rate_bpm / 60_000)
    return np.linspace(0, 1, frames, endpoint=False)


def covers_beat(phases: Array) -> bool:
    """Whether the first frame follows on from the last, as each frame does from the one before."""
    return bool(phases[-1] * len(phases) / max(len(phases) - 1, 1) > WHOLE_BEAT_SHARE)


def harmonics_at(phases: Array, count: int) -> Array:
    """(phase, 1 + 2 * count): a constant, then the cosines, then the sines."""
    angles = 2 * np.pi * phases[:, None] * np.arange(1, count + 1)
    return np.column_stack([np.ones(len(phases)), np.cos(angles), np.sin(angles)])


def harmonic_weights(from_phases: Array, to_phases: Array, count: int) -> Array:
    """(to, from) weights that fit the first `count` harmonics to a curve, and read it at other phases."""
    known = harmonics_at(from_phases, count)
    orders = np.r_[0, np.tile(np.arange(1, count + 1), 2)]
    bending = np.diag(STIFFNESS * len(from_phases) * orders**4.0)
    return np.asarray(harmonics_at(to_phases, count) @ np.linalg.solve(known.T @ known + bending, known.T))


def extreme_frames(pixels: Array) -> tuple[int, int]:
    """Of (slice, frame, row, column), the least usual frame and the one least like it: near ES and ED.

    They are the same pictures whichever frame comes first, so choices made from them don't depend on that.
    """
    frames = pixels[:, :, ::4, ::4].swapaxes(0, 1).reshape(pixels.shape[1], -1).astype(np.float32)
    unusual = int(np.abs(frames - frames.mean(0)).sum(1).argmax())
    return unusual, int(np.abs(frames - frames[unusual]).sum(1).argmax())
