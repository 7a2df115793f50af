"""The value types that every layer shares."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


class Label(IntEnum):
    """What a mask's numbers mean. Papillary muscles count as cavity."""

    BACKGROUND = 0
    LV = 1
    MYOCARDIUM = 2
    RV = 3


Kind = Literal["2ch", "3ch", "4ch"]  # Of a long-axis view, by the chambers that it shows.
KINDS: tuple[Kind, ...] = ("4ch", "2ch", "3ch")
Severity = Literal["note", "doubt", "failure"]


@dataclass(frozen=True)
class Finding:
    """What a check found. A doubt flags the visit, a failure leaves it without values, and a note does neither.

    cause: the same few words for every visit with this fault. It names no file or person, and has no semicolon.
    slice, frame: where, counted from 0 in the order of the stored scan.
    """

    cause: str
    message: str = ""
    severity: Severity = "doubt"
    slice: int | None = None
    frame: int | None = None

    def __str__(self) -> str:
        return f"{self.cause}: {self.message}" if self.message else self.cause


class VisitError(ValueError):
    """A visit can't be read or measured. `cause` is the same for all visits with that fault."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail

    def __str__(self) -> str:
        return str(self.finding())

    def finding(self, severity: Severity = "failure") -> Finding:
        return Finding(self.cause, self.detail, severity)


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
        return usual_gap_mm(self.slice_mm)


def with_lost_slices(slice_mm: Array) -> Array:
    """The positions, and others spread evenly over each gap that has room for more slices."""
    gaps = np.diff(slice_mm)
    counts = np.maximum(1, np.rint(gaps / usual_gap_mm(slice_mm))).astype(int)
    runs = [
        start + gap * np.arange(count) / count
        for start, gap, count in zip(slice_mm, gaps, counts, strict=False)
    ]
    return np.concatenate([*runs, slice_mm[-1:]])


def usual_gap_mm(slice_mm: Array) -> float:
    return float(np.quantile(np.abs(np.diff(slice_mm)), 0.5, method="lower"))


def slabs_mm(slice_mm: Array) -> Array:
    """(slice,) the depth of heart that each slice stands for: half-way to each neighbour, lost or not."""
    everywhere = with_lost_slices(slice_mm)
    return np.asarray(np.gradient(everywhere)[np.isin(everywhere, slice_mm)])


# What any person could have. A value outside these counts as absent, from a header or from a table.
POSSIBLE_AGE_YEARS, POSSIBLE_HEIGHT_CM, POSSIBLE_WEIGHT_KG = (0, 120), (50, 250), (10, 400)


@dataclass(frozen=True)
class Person:
    """What the scanner was told of the participant."""

    sex: str | None = None
    age_years: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None


@dataclass(frozen=True)
class Scanner:
    """`key` is the same for all visits from one machine, and doesn't tell which machine that is."""

    manufacturer: str | None = None
    model: str | None = None
    field_strength_t: float | None = None
    key: str | None = None


@dataclass(frozen=True)
class Scan:
    """What was read of one visit.

    short_axis: None where the visit has long-axis views alone.
    notes: choices made while reading that lose nothing.
    doubts: information that is lost, and what was done about it. Any doubt flags the visit.
    """

    short_axis: Cine | None
    long_axes: tuple[Cine, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[Finding, ...] = ()
    person: Person = Person()
    scanner: Scanner = Scanner()

    @property
    def stack(self) -> Cine:
        """The short axis, for work that can't do without one."""
        if self.short_axis is None:
            raise VisitError("no short axis", "the visit has long-axis views alone")
        return self.short_axis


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
    subject: str


@dataclass(frozen=True)
class Imputed:
    """Synthetic slices on the acquired ones' grid. `slice_mm` places them among those."""

    pixels: Array
    masks: Array
    slice_mm: Array


@dataclass(frozen=True)
class CompactFit:
    """A beating mesh as `courses` (frame, component) times `shapes` (component, surface, ring, spoke, xyz).

    to_patient: (4, 4) from the fit's millimetres to RAS+ ones.
    """

    shapes: Array
    courses: Array
    to_patient: Array


@dataclass(frozen=True)
class LongAxisMask:
    """The labels of `Scan.long_axes[view]`: (frame, row, column), as `Label` with 4 and 5 for the atria."""

    view: int
    kind: Kind
    masks: Array


@dataclass(frozen=True)
class Correction:
    """What a reviewer has settled for one visit. Slices and frames count from 0, in the stored scan's order.

    masks: shaped like the cine's pixels. A frame without any label counts as not drawn.
    base_slice: the most basal slice of LV at ED.
    """

    masks: Array | None = None
    base_slice: int | None = None
    dropped_slices: tuple[int, ...] = ()
    ed_frame: int | None = None
    es_frame: int | None = None
    impute: bool = True
    long_axis_masks: tuple[LongAxisMask, ...] = ()


@dataclass(frozen=True)
class Derived:
    """What is stored beside a scan once it is analysed. `masks` are of the acquired slices, if there are any.

    slice_shares: (slice, frame, label) how much each mask's area counts for in the volumes. None means all.
    It is under 1 where a valve plane cuts the slice, and over 1 where a part of the next slice is counted with it.
    """

    masks: Array | None
    imputed: Imputed | None = None
    fit: CompactFit | None = None
    slice_shares: Array | None = None
    long_axis_masks: tuple[LongAxisMask, ...] = ()
