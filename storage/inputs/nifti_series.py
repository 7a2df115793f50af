"""A cine that was saved as several NIfTI files: one for each frame, for each slice, or for each image."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cohort.kernels.values import Array, Cine, Finding, Scan, VisitError
from cohort.storage.dicom.assembly import LPS_TO_RAS
from cohort.storage.dicom.images import DecodedFile, Image
from cohort.storage.dicom.planes import checked_plane
from cohort.storage.dicom.scan import scan_of
from cohort.storage.identity import without_ending
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.beats import beat_ms, stated_beat_ms
from cohort.storage.inputs.sidecars import Sidecar, in_milliseconds

SAME_GRID_MM = 0.1
# dcm2niix ends a phase's name with its trigger time in milliseconds.
TRIGGER_IN_NAME = re.compile(r"_t(\d+)$")
FRAME_IN_NAME = re.compile(r"(\d+)\D*$")


@dataclass(frozen=True)
class NiftiFile:
    path: Path
    cine: Cine
    sidecar: Sidecar


def trigger_times_ms(files: Sequence[NiftiFile]) -> Array | None:
    """Of files that are one frame each. dcm2niix leaves out a trigger time of 0."""
    times = [file.sidecar.number("TriggerTime", None) for file in files]
    if any(times):
        return in_milliseconds(np.array([time or 0.0 for time in times]))
    named = [TRIGGER_IN_NAME.search(without_ending(file.path.name)) for file in files]
    numbers = np.array([float(match[1]) if match else 0.0 for match in named])
    return numbers if numbers.max() > size_limits.MOST_FRAMES else None  # Smaller ones may count frames.


def lost_frame_files(files: Sequence[NiftiFile], times_ms: Array | None) -> list[Finding]:
    """ED and ES alone are whole as they are; more frames must be evenly spaced."""
    numbers = [int(match[1]) for file in files if (match := FRAME_IN_NAME.search(file.path.name))]
    steps = np.diff(sorted(numbers) if times_ms is None else times_ms)
    if len(steps) > 1 and steps.max() > 1.75 * np.median(steps):
        return [Finding("lost frames", "the frames' files leave a gap in the cycle")]
    return []


def from_frames(files: Sequence[NiftiFile]) -> Scan:
    """`files` are in the order of their names, which counts where no trigger times are known."""
    if len({file.cine.pixels.shape for file in files}) > 1:
        raise VisitError("not a cine", "the frames' files differ in size")
    if not all(np.allclose(file.cine.affine, files[0].cine.affine, atol=SAME_GRID_MM) for file in files):
        raise VisitError("not a cine", "the frames' files differ in position or spacing")
    times_ms = trigger_times_ms(files)
    if times_ms is not None:
        if len(set(times_ms)) < len(times_ms):
            raise VisitError("no frame order", "several frames' files have the same trigger time, or none")
        files, times_ms = [files[index] for index in times_ms.argsort()], np.sort(times_ms)
    pixels = np.concatenate([file.cine.pixels for file in files], 1)
    size_limits.check_size(pixels.shape)
    rate = size_limits.heart_rate_bpm(beat_ms(files[0].sidecar, times_ms), len(files))
    doubts = lost_frame_files(files, times_ms)
    if times_ms is None and rate:
        times_ms = np.arange(len(files)) * 60_000 / rate / len(files)
    return Scan(
        replace(files[0].cine, pixels=pixels, time_ms=times_ms, heart_rate_bpm=rate), doubts=tuple(doubts)
    )


def images_of(file: NiftiFile, number: int, trigger_ms: float | None) -> Iterator[Image]:
    """As if they were DICOM's. `number` is the file's place in the order of the names."""
    cine = file.cine
    slices, frames, rows, columns = cine.pixels.shape
    affine = LPS_TO_RAS @ cine.affine
    cosines = tuple((affine[:3, :2] / cine.pixel_mm[::-1]).T.ravel())
    known: dict[str, float] = {"InstanceNumber": number}
    if frames > 1:
        known |= {
            "SeriesNumber": file.sidecar.number("SeriesNumber", number),
            "CardiacNumberOfImages": frames,
        }
    if cine.heart_rate_bpm and not stated_beat_ms(file.sidecar):
        known |= {"HeartRate": cine.heart_rate_bpm}
    header = Sidecar(file.sidecar.values | known)
    series = file.path.name if frames > 1 else header.text("SeriesNumber") * (trigger_ms is not None)
    for index in range(slices):
        try:
            plane = checked_plane(
                tuple((affine @ [0, 0, index, 1])[:3]), cosines, cine.pixel_mm, rows, columns
            )
        except ValueError as error:
            raise VisitError("unreadable NIfTI", f"{file.path.name}: {error}") from error
        for frame in range(frames):
            time_ms = trigger_ms if cine.time_ms is None else float(cine.time_ms[frame])
            pixels = DecodedFile(cine.pixels[index, frame])
            yield Image(file.path.name, frame, plane, series, time_ms, header, pixels)


def from_slices(files: Sequence[NiftiFile]) -> Scan:
    """The stack is chosen and assembled by the rules for DICOM, so repeats and lost slices are met alike."""
    stills = [file for file in files if file.cine.pixels.shape[1] == 1]
    times_ms = trigger_times_ms(stills) if stills else None
    triggers = (
        {} if times_ms is None else {file.path: time for file, time in zip(stills, times_ms, strict=True)}
    )
    images = [
        image
        for number, file in enumerate(files)
        for image in images_of(file, number, triggers.get(file.path))
    ]
    return scan_of(images, [])


def joined(files: Sequence[NiftiFile]) -> Scan:
    are_frames = all(file.cine.pixels.shape[1] == 1 and len(file.cine.pixels) > 1 for file in files)
    return from_frames(files) if are_frames else from_slices(files)
