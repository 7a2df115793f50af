"""Assembling a study's DICOM files into cines."""

import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from cohort.kernels.values import (
    Array,
    Cine,
    Finding,
    Person,
    Scan,
    VisitError,
    usual_gap_mm,
    with_lost_slices,
)
from cohort.storage.dicom.acquisitions import Acquisition, group_acquisitions
from cohort.storage.dicom.images import Image, Plane, decode, read_images
from cohort.storage.dicom.stack_choice import choose_long_axes, choose_stack, depths_mm
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.members import Member

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_AXIS_COSINE = np.cos(np.radians(5))
EVEN_GAP_MM = 0.5
FEW_FRAMES_SHARE = 0.75
RATE_SPREAD = 1.4


def lay_on(reference: Plane, acquisition: Acquisition) -> tuple[bool, tuple[int, ...], Array, Array]:
    """How a slice lies on the reference's grid: swap, then flips, then its first and past-last pixel."""
    plane, axes = acquisition.plane, np.array([reference.down, reference.across])
    cosines = axes @ np.array([plane.down, plane.across]).T
    swapped = bool(abs(cosines[0, 1]) > abs(cosines[0, 0]))
    along = np.diag(cosines[:, ::-1] if swapped else cosines)
    pixel_mm = plane.pixel_mm[::-1] if swapped else plane.pixel_mm
    if np.abs(along).min() < SAME_AXIS_COSINE or not np.allclose(pixel_mm, reference.pixel_mm, rtol=0.002):
        raise VisitError("slices on different grids", f"{acquisition.first.file} is turned in its plane")
    shape = np.array(plane.shape[::-1] if swapped else plane.shape)
    centre = axes @ (plane.centre_mm - reference.corner_mm) / reference.pixel_mm
    start = np.rint(centre - (shape - 1) / 2)
    return swapped, tuple(1 + np.flatnonzero(along < 0)), start, start + shape


def assemble(stack: Sequence[Acquisition]) -> Cine:
    """Slices go on the smallest grid that holds them all, with as many frames as the longest has."""
    reference, frames = stack[0].plane, max(acquisition.frames for acquisition in stack)
    if not all(
        size_limits.PIXEL_RANGE_MM[0] <= size <= size_limits.PIXEL_RANGE_MM[1] for size in reference.pixel_mm
    ):
        raise VisitError(
            "implausible spacing", f"{stack[0].first.file} has pixels of {reference.pixel_mm} mm"
        )
    layouts = [lay_on(reference, acquisition) for acquisition in stack]
    low, high = np.min([layout[2] for layout in layouts], 0), np.max([layout[3] for layout in layouts], 0)
    shape = (len(stack), frames, *map(int, high - low))
    size_limits.check_size(shape)
    pixels = np.zeros(shape, np.uint8)
    for index, (acquisition, (swapped, flips, start, stop)) in enumerate(zip(stack, layouts, strict=True)):
        images = decode(acquisition.nearest_images(frames))
        if (dtype := np.promote_types(pixels.dtype, images.dtype)) != pixels.dtype:
            pixels = pixels.astype(dtype) if index else np.zeros(shape, dtype)
        rows, columns = map(slice, (start - low).astype(int), (stop - low).astype(int))
        pixels[index, :, rows, columns] = np.flip(images.swapaxes(1, 2) if swapped else images, flips)

    depths = depths_mm(stack, reference.normal)
    step_mm = stack[0].first.number("SliceThickness") or 1
    if len(stack) > 1:
        step_mm = usual_gap_mm(depths) * np.sign(depths[1] - depths[0])
    down, across = np.array([reference.down, reference.across]) * np.array(reference.pixel_mm)[:, None]
    affine = np.eye(4)
    affine[:3] = np.transpose(
        [across, down, reference.normal * step_mm, reference.corner_mm + low @ [down, across]]
    )
    times = [a.frame_ms for a in stack if a.frame_ms is not None and a.frames == frames]
    beats = [acquisition.beat_ms for acquisition in stack if acquisition.beat_ms]
    rate = size_limits.heart_rate_bpm(float(np.median(beats)) if beats else 0, frames)
    time_ms = np.median(times, 0) if times else np.arange(frames) * 60_000 / rate / frames if rate else None
    row_mm, column_mm = reference.pixel_mm
    return Cine(pixels, (row_mm, column_mm), np.abs(depths - depths[0]), LPS_TO_RAS @ affine, time_ms, rate)


def findings(stack: Sequence[Acquisition], cine: Cine) -> tuple[list[str], list[Finding]]:
    """Notes and doubts on how regular the stack is."""
    notes, doubts = [], []
    gaps = np.diff(cine.slice_mm)
    if len(with_lost_slices(cine.slice_mm)) > len(stack):
        doubts.append(Finding("lost slice", f"the stack has a gap of {gaps.max():.0f} mm"))
    elif np.ptp(gaps) > EVEN_GAP_MM:
        notes.append(f"slices are {gaps.min():.1f} to {gaps.max():.1f} mm apart; each counts by its own gaps")
    fewest, most = min(acquisition.frames for acquisition in stack), cine.pixels.shape[1]
    if lost := sum(acquisition.lost_frames for acquisition in stack):
        doubts.append(Finding("lost frames", f"the nearest frame in time stands in for each of {lost}"))
    if fewest < most:
        is_doubt = fewest < FEW_FRAMES_SHARE * most or not all(a.declared_frames for a in stack)
        uneven = Finding(
            "uneven frames", f"slices have {fewest} to {most}, and were matched by nearest phase"
        )
        if is_doubt:
            doubts.append(uneven)
        else:
            notes.append(str(uneven))
    if any(acquisition.plane.shape != cine.pixels.shape[2:] for acquisition in stack):
        notes.append("slices differ in size or offset, and were padded to one grid")
    if any(a.trigger_ms is None for a in stack):
        if any(
            len({image.instance for image in a.images}) < len(a.images) for a in stack if a.trigger_ms is None
        ):
            raise VisitError("no frame order", "the images have neither trigger times nor instance numbers")
        notes.append("no trigger times: frames follow the instance numbers")
    beats = [acquisition.beat_ms for acquisition in stack if acquisition.beat_ms]
    if beats and max(beats) > RATE_SPREAD * min(beats):
        notes.append(f"the beat lasts {min(beats):.0f} to {max(beats):.0f} ms by slice; the median is used")
    return notes, doubts


def person_in(image: Image) -> Person:
    """Values that no person has count as absent. Height should be in metres, but often is not."""
    age = re.fullmatch(r"(\d{1,3})Y", str(image.get("PatientAge")))
    size, weight_kg = image.number("PatientSize"), image.number("PatientWeight")
    height_cm = round(size * 100, 1) if size < 3 else size
    return Person(
        sex={"F": "female", "M": "male"}.get(str(image.get("PatientSex"))),
        age_years=float(age[1]) if age and 0 < int(age[1]) <= 120 else None,
        height_cm=height_cm if 50 <= height_cm <= 250 else None,
        weight_kg=weight_kg if 10 <= weight_kg <= 400 else None,
    )


def acquisitions_in(members: Iterable[Member], doubts: list[Finding]) -> list[Acquisition]:
    images, damaged = read_images(members)
    if damaged:
        doubts.append(Finding("damaged files", f"{len(damaged)} left out, the first being {damaged[0]}"))
    return group_acquisitions(images) if images else []


def read_scan(members: Iterable[Member], twin: Iterable[Member] | None = None) -> Scan:
    """`twin` holds further long-axis views; a fault in it flags the visit, and never fails it."""
    doubts: list[Finding] = []
    with warnings.catch_warnings(action="ignore"):  # pydicom's warnings quote header values.
        acquisitions = acquisitions_in(members, doubts)
        try:
            choice = choose_stack(acquisitions)
        except VisitError as error:
            raise VisitError(error.cause, "; ".join([error.detail, *map(str, doubts)])) from error
        cine = assemble(choice.stack)
        notes, stack_doubts = findings(choice.stack, cine)
        views: list[Cine] = []
        try:
            acquisitions += [] if twin is None else acquisitions_in(twin, doubts)
            views += (
                assemble([view]) for view in choose_long_axes(acquisitions, choice.stack[0].plane.normal)
            )
        except VisitError as error:
            doubts.append(Finding("long axis left out", f"{error}"))
    doubts += [*choice.doubts, *stack_doubts]
    return Scan(cine, tuple(views), (*choice.notes, *notes), tuple(doubts), person_in(choice.stack[0].first))
