"""Sharing the network's work among frames.

A wall moves less than a pixel between most frames of a cine, so the network sees a few key frames and its
scores are interpolated. The time saved goes to ED and ES, from which the indices come.
"""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.values import Array

KEY_FRAMES = 16
MOST_SURPRISE = 0.6
CORRECTION_REACH = 0.15  # Of the beat.


def even_frames(frames: int) -> list[int]:
    """The first, the last and others evenly between."""
    return [round(frame) for frame in np.linspace(0, frames - 1, min(frames, KEY_FRAMES))]


def key_frames(pixels: Array) -> list[int]:
    """Of (slice, frame, row, column). All of them, if some image is far from what the even ones predict."""
    keys = even_frames(frames := pixels.shape[1])
    images = torch.from_numpy(pixels[:, :, ::3, ::3].astype(np.float32)).flatten(2)
    surprise = (between_keys(keys, frames) @ images[:, keys] - images).norm(dim=2).max()
    movement = (images - images[:, :1]).norm(dim=2).max()
    return keys if surprise <= MOST_SURPRISE * movement else list(range(frames))


def between_keys(keys: list[int], frames: int) -> Tensor:
    """(frame, key) weights of a cubic spline. Straight lines would blunt the peak ejection and filling rates.

    SciPy's gives the same, but takes longer to import than a visit takes to segment.
    """
    if len(keys) == frames:
        return torch.eye(frames)
    phase = np.arange(frames)[:, None] / frames
    basis = np.c_[phase ** np.arange(4), (phase - phase[keys[2:-2], 0]).clip(0) ** 3]
    return torch.from_numpy(basis @ np.linalg.inv(basis[keys])).float()


def steadied(scores: Tensor) -> Tensor:
    """Each key frame's median with its neighbours. A wall's steady movement passes; a basal slice's flicker doesn't."""
    if len(scores) == KEY_FRAMES:
        before, now, after = scores[:-2], scores[1:-1], scores[2:]
        scores[1:-1] = now.clamp(torch.minimum(before, after), torch.maximum(before, after))
    return scores


def with_corrections(weights: Tensor, phases: list[int], share: float = 1.0) -> Tensor:
    """(frame, key + phase) weights that give each phase's frame that share of its own, better, scores.

    The change fades over the frames around it, so the volume curve stays smooth.
    """
    frames = len(weights)
    apart = (torch.arange(frames)[:, None] - torch.tensor(phases)).abs()
    fades = (1 - torch.minimum(apart, frames - apart) / (CORRECTION_REACH * frames)).clamp(min=0)
    fades = share * fades @ fades[phases].inverse()  # Where ED and ES lie close, each gets only its own.
    return torch.cat([weights - fades @ weights[phases], fades], 1)
