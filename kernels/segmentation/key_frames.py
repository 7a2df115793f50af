"""Sharing the network's work among frames.

A wall moves less than a pixel between most frames of a cine, so the network sees a few key frames and its
scores are interpolated. The time saved goes to ED and ES, from which the indices come.
"""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.beat import extreme_frames
from cohort.kernels.values import Array

KEY_FRAMES = 16
MOST_SURPRISE = 0.6
CORRECTION_REACH = 0.15  # Of the beat.


def even_frames(frames: int, first: int = 0) -> list[int]:
    """Spread evenly round the beat, from `first` on."""
    steps = np.linspace(0, frames, min(frames, KEY_FRAMES), endpoint=False)
    return [(first + round(step)) % frames for step in steps]


def key_frames(pixels: Array, every_frame: bool = False) -> list[int]:
    """Of (slice, frame, row, column). All of them, if some image is far from what the even ones predict.

    They start from a frame that is chosen by its picture, so it doesn't matter which frame comes first.
    """
    frames, (first, _) = pixels.shape[1], extreme_frames(pixels)
    keys, every = even_frames(frames, first), np.roll(np.arange(frames), -first).tolist()
    if every_frame or len(keys) == frames:
        return list(every)
    images = torch.from_numpy(pixels[:, :, ::3, ::3].astype(np.float32)).flatten(2)
    surprise = (between_keys(keys, frames) @ images[:, keys] - images).norm(dim=2).max()
    movement = (images - images[:, first, None]).norm(dim=2).max()
    return keys if surprise <= MOST_SURPRISE * movement else list(every)


def between_keys(keys: list[int], frames: int) -> Tensor:
    """(frame, key) weights of a periodic cubic spline. Straight lines would blunt ES and the peak rates.

    SciPy's gives the same, but takes longer to import than a visit takes to segment.
    """
    if len(keys) == frames:
        return torch.eye(frames)[:, keys]
    # A periodic cubic spline is a constant plus shifted copies of x²(1 - x)², whose weights sum to 0.
    after = (np.arange(frames)[:, None] - keys) % frames / frames
    basis = np.c_[(after * (1 - after)) ** 2, np.ones(frames)]
    conditions = np.vstack([basis[keys], np.append(np.ones(len(keys)), 0)])
    return torch.from_numpy(basis @ np.linalg.inv(conditions)[:, :-1]).float()


def with_corrections(weights: Tensor, phases: list[int], share: float = 1.0) -> Tensor:
    """(frame, key + phase) weights that give each phase's frame that share of its own, better, scores.

    The change fades over the frames around it, so the volume curve stays smooth.
    """
    frames = len(weights)
    apart = (torch.arange(frames)[:, None] - torch.tensor(phases)).abs()
    fades = (1 - torch.minimum(apart, frames - apart) / (CORRECTION_REACH * frames)).clamp(min=0)
    fades = share * fades @ fades[phases].inverse()  # Where ED and ES lie close, each gets only its own.
    return torch.cat([weights - fades @ weights[phases], fades], 1)
