"""Laying a stack's acquisitions on one grid and one clock, and saying how regular they were."""

from collections.abc import Sequence

import numpy as np

from cohort.kernels.values import Array, Cine, Finding, VisitError, usual_gap_mm, with_lost_slices
from cohort.storage.dicom.acquisitions import Acquisition
from cohort.storage.dicom.pixels import decode
from cohort.storage.dicom.planes import Plane
from cohort.storage.dicom.stack_choice import depths_mm
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.frame_order import doubt_order

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_AXIS_COSINE = np.cos(np.radians(5))
EVEN_GAP_MM = 0.5
FEW_FRAMES_SHARE = 0.75
RATE_SPREAD = 1.4
SAME_STEP_SHARE = 0.01


def lay_on(reference: Plane, acquisition: Acquisition) -> tuple[bool, tuple[int, ...], Array, Array]:
    """How a slice lies on the reference's grid: swap, then flips, then its first and past-last pixel."""
    plane, axes = acquisition.plane, np.array([reference.down, reference.across])
    cosines = axes @ np.array([plane.down, plane.across]).T
    swapped = bool(abs(cosines[0, 1]) > abs(cosines[0, 0]))
    along = np.diag(cosines[:, ::-1] if swapped else cosines)
    pixel_mm = plane.pixel_mm[::-1] if swapped else plane.pixel_mm
    if np.abs(along).min() < SAME_AXIS_COSINE or not np.allclose(pixel_mm, reference.pixel_mm, rtol=0.002):
        raise VisitError("slices on different grids", f"{acquisition.first.name} is turned in its plane")
    shape = np.array(plane.shape[::-1] if swapped else plane.shape)
    centre = axes @ (plane.centre_mm - reference.corner_mm) / reference.pixel_mm
    offset = centre - (shape - 1) / 2
    # Along a normal that rounding has turned, slices seem to drift sideways.
    drift_mm = reference.angle_error * np.linalg.norm(plane.centre_mm - reference.centre_mm)
    start = np.where(np.abs(offset * reference.pixel_mm) <= drift_mm, 0, np.rint(offset))
    return swapped, tuple(1 + np.flatnonzero(along < 0)), start, start + shape


def share_a_clock(stack: Sequence[Acquisition]) -> bool:
    """Prospective gating takes frames at fixed times, and so fewer of them where the heart beats faster."""
    steps_ms = [acquisition.step_ms for acquisition in stack]
    return min(steps_ms) > (1 - SAME_STEP_SHARE) * max(steps_ms)


def timing(stack: Sequence[Acquisition], frames: int) -> tuple[Array | None, float | None]:
    """Each frame's time and the heart rate, as the medians of the slices."""
    times = [a.frame_ms for a in stack if a.frame_ms is not None and a.frames == frames]
    beats = [acquisition.beat_ms for acquisition in stack if acquisition.beat_ms]
    rate = size_limits.heart_rate_bpm(float(np.median(beats)) if beats else 0, frames)
    if times:
        return np.median(times, 0), rate
    return np.arange(frames) * 60_000 / rate / frames if rate else None, rate


def assemble(stack: Sequence[Acquisition]) -> Cine:
    """Slices go on the smallest grid that holds them all, with as many frames as the longest has."""
    reference, frames = stack[0].plane, max(acquisition.frames for acquisition in stack)
    size_limits.check_pixels(reference.pixel_mm)
    for acquisition in stack:
        check_frame_order(acquisition)
    layouts = [lay_on(reference, acquisition) for acquisition in stack]
    low, high = np.min([layout[2] for layout in layouts], 0), np.max([layout[3] for layout in layouts], 0)
    shape = (len(stack), frames, *map(int, high - low))
    size_limits.check_size(shape)
    pixels, by_time = np.zeros(shape, np.uint8), share_a_clock(stack)
    for index, (acquisition, (swapped, flips, start, stop)) in enumerate(zip(stack, layouts, strict=True)):
        images = decode(acquisition.nearest_images(frames, by_time))
        if (dtype := np.promote_types(pixels.dtype, images.dtype)) != pixels.dtype:
            pixels = pixels.astype(dtype) if index else np.zeros(shape, dtype)
        rows, columns = map(slice, (start - low).astype(int), (stop - low).astype(int), strict=True)
        pixels[index, :, rows, columns] = np.flip(images.swapaxes(1, 2) if swapped else images, flips)

    depths = depths_mm(stack, reference.normal)
    step_mm = stack[0].first.header.number("SliceThickness") or 1
    if len(stack) > 1:
        step_mm = usual_gap_mm(depths) * np.sign(depths[1] - depths[0])
    down, across = np.array([reference.down, reference.across]) * np.array(reference.pixel_mm)[:, None]
    affine = np.eye(4)
    affine[:3] = np.transpose(
        [across, down, reference.normal * step_mm, reference.corner_mm + low @ [down, across]]
    )
    time_ms, rate = timing(stack, frames)
    row_mm, column_mm = reference.pixel_mm
    return Cine(pixels, (row_mm, column_mm), np.abs(depths - depths[0]), LPS_TO_RAS @ affine, time_ms, rate)


def check_frame_order(acquisition: Acquisition) -> None:
    places = {(image.phase, image.instance) for image in acquisition.images}
    if acquisition.trigger_ms is None and len(places) < len(acquisition.images):
        raise VisitError("no frame order", "the images have neither trigger times nor instance numbers")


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
        nearest = "time" if share_a_clock(stack) else "phase"
        uneven = Finding(
            "uneven frames", f"slices have {fewest} to {most}, and were matched by nearest {nearest}"
        )
        if is_doubt:
            doubts.append(uneven)
        else:
            notes.append(str(uneven))
    if any(acquisition.plane.shape != cine.pixels.shape[2:] for acquisition in stack):
        notes.append("slices differ in size or offset, and were padded to one grid")
    if any(acquisition.trigger_ms is None for acquisition in stack):
        notes.append("no trigger times: frames follow the instance numbers or phase numbers")
        doubts += doubt_order(cine)
    beats = [acquisition.beat_ms for acquisition in stack if acquisition.beat_ms]
    if beats and max(beats) > RATE_SPREAD * min(beats):
        notes.append(f"the beat lasts {min(beats):.0f} to {max(beats):.0f} ms by slice; the median is used")
    return notes, doubts
