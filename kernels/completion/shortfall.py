"""What a coverage model is told of a stack, and what it answers for each end."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cohort.kernels.geometry.heart import STRUCTURES, End, Heart
from cohort.kernels.values import Array

MOST_IMPUTED = 3
ED, ES = PHASES = (0, 1)
LEAST_AREA_MM2 = 15.0


@dataclass(frozen=True)
class Landmarks:
    """Where other stages put the ends of the ventricles, on the scale of the base-first `Heart.depth_mm`.

    valves_mm: (frame, valve) the segmenter's planes. None for masks that came from elsewhere.
    mitral_mm: (frame,) the mitral plane in the long-axis views. apex_mm: the cavity's apex there, at ED.
    base_is_whole: a reviewer has said so.
    """

    valves_mm: Array | None = None
    mitral_mm: Array | None = None
    apex_mm: float | None = None
    base_is_whole: bool = False


@dataclass(frozen=True)
class Shortfall:
    """What one end lacks. The defaults are those of an end that is known to be whole.

    missing: how many slices. It stops at MOST_IMPUTED + 1. chance: that of one slice or more.
    areas_mm2: (slice, phase, structure) and levels_mm: (slice, phase) of the slices to add, nearest first.
    errors_ml: (case, phase, structure) how far off like stacks were, once those slices were added.
    long_axis_gap_mm: how much more the long axis says is missing than the stack itself does.
    """

    missing: int = 0
    chance: float = 0.0
    areas_mm2: Array = field(default_factory=lambda: np.zeros((0, len(PHASES), len(STRUCTURES))))
    levels_mm: Array = field(default_factory=lambda: np.zeros((0, len(PHASES))))
    errors_ml: Array | None = None
    long_axis_gap_mm: float = 0.0


class CoverageModel(Protocol):
    def shortfalls(self, heart: Heart, landmarks: Landmarks) -> dict[End, Shortfall]: ...


def without_specks(areas_mm2: Array) -> Array:
    return np.where(areas_mm2 > LEAST_AREA_MM2, areas_mm2, 0)
