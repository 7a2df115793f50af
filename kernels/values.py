"""The value types that every layer shares."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Label(IntEnum):
    """What a mask's numbers mean. Papillary muscles count as cavity."""

    BACKGROUND = 0
    LV = 1
    MYOCARDIUM = 2
    RV = 3


class VisitError(ValueError):
    """A visit can't be read or measured. `cause` is the same for all visits with that fault."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


@dataclass(frozen=True)
class Cine:
    """Parallel slices through the cardiac cycle.

    pixels: (slice, frame, row, column), as stored in the source.
    pixel_mm: distance between rows, then between columns.
    slice_mm: (slice,) increasing positions along the normal, from the first slice.
    affine: (4, 4) from (column, row, slice) indices to RAS+ millimetres, as in NIfTI.
    time_ms: (frame,) time since the R wave, where the source tells.
    """

    pixels: Array
    pixel_mm: tuple[float, float]
    slice_mm: Array
    affine: Array
    time_ms: Array | None = None
    heart_rate_bpm: float | None = None

    @property
    def slice_spacing_mm(self) -> float:
        """The usual distance from one slice to the next."""
        return float(np.median(np.diff(self.slice_mm)))

    @property
    def slab_mm(self) -> Array:
        """(slice,) the depth of heart that each slice stands for: half-way to each neighbour."""
        return np.asarray(np.gradient(self.slice_mm))


@dataclass(frozen=True)
class Person:
    """What the scanner was told of the participant."""

    sex: str | None = None
    age_years: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None


@dataclass(frozen=True)
class Scan:
    """What was read of one visit.

    notes: choices made while reading that lose nothing.
    doubts: information that is lost, and what was done about it. Any doubt flags the visit.
    """

    short_axis: Cine
    long_axes: tuple[Cine, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    person: Person = Person()


@dataclass(frozen=True)
class LabelledStack:
    """One frame with its reference masks, base first.

    images, masks: (slice, row, column).
    drawn: (slice, label), false where nobody drew that structure on that slice.
    """

    images: Array
    masks: Array
    pixel_mm: tuple[float, float]
    slice_spacing_mm: float
    drawn: Array
    subject: str = field(default="", compare=False)

    def reversed(self) -> Self:
        return replace(self, images=self.images[::-1], masks=self.masks[::-1], drawn=self.drawn[::-1])
