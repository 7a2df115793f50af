"""Reading a visit from its NIfTI files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import voxel_sizes

from cohort.kernels.values import Cine, Finding, Person, Scan, VisitError
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.beats import beat_ms, is_prospective
from cohort.storage.inputs.frame_order import doubt_order
from cohort.storage.inputs.names import natural_order
from cohort.storage.inputs.nifti_files import read_cine, write_nifti
from cohort.storage.inputs.scanners import scanner_of
from cohort.storage.inputs.sidecars import Sidecar, read_sidecar
from cohort.storage.inputs.views import view_left_out, views_alone

__all__ = ["read_cine", "read_scan", "write_nifti"]

NO_SPACING = Finding("implausible spacing", "a long-axis view gives no voxel size but 1 x 1 x 1")


def timed(cine: Cine, sidecar: Sidecar) -> Cine:
    """What the JSON tells of the frames' times and the heart rate comes before the NIfTI header's time step."""
    frames = cine.pixels.shape[1]
    if not sidecar.values or frames == 1:
        return cine
    time_ms = sidecar.frame_times_ms(frames)
    if time_ms is None and cine.time_ms is not None and not sidecar.gives_no_time_step(cine.time_ms[1]):
        time_ms = cine.time_ms
    rate = size_limits.heart_rate_bpm(beat_ms(sidecar, time_ms), frames)
    if time_ms is None and rate and not is_prospective(sidecar):
        time_ms = np.arange(frames) * 60_000 / rate / frames
    return replace(cine, time_ms=time_ms, heart_rate_bpm=rate)


def read_views(paths: Sequence[Path]) -> tuple[list[Cine], list[Finding]]:
    """The views that can be read, whatever their orientation, and a note on each that can't."""
    views, notes = [], []
    for path in paths:
        try:
            view = timed(read_cine(path)[0], read_sidecar(path))
            size_limits.check_view(view)
        except VisitError as error:
            named = (
                error
                if path.name in error.detail
                else VisitError(error.cause, f"{path.name}: {error.detail}")
            )
            notes.append(view_left_out(named))
            continue
        middle = len(view.pixels) // 2  # Of a stack of parallel views.
        affine = view.affine.copy()
        affine[:, 3] = view.affine @ [0, 0, middle, 1]
        views.append(
            replace(view, pixels=view.pixels[middle : middle + 1], slice_mm=np.zeros(1), affine=affine)
        )
    return views, notes


def lacks_spacing(view: Cine) -> bool:
    """All ones is what writers leave when they don't know."""
    return np.allclose(voxel_sizes(view.affine), 1)


def read_stack(paths: Sequence[Path]) -> Scan:
    if len(paths) == 1:
        (cine, doubts), sidecar = read_cine(paths[0]), read_sidecar(paths[0])
        return Scan(timed(cine, sidecar), doubts=tuple(doubts), scanner=scanner_of(sidecar))
    from cohort.storage.inputs.nifti_series import NiftiFile, joined  # Loads pydicom.

    size_limits.refuse_above(size_limits.MOST_FILES, len(paths), f"files in {paths[0].parent.name}")
    files, doubts, voxels = [], [], 0
    for path in sorted(paths, key=natural_order):
        cine, found = read_cine(path)
        size_limits.refuse_above(size_limits.MOST_VOXELS, voxels := voxels + cine.pixels.size, "voxels")
        sidecar = read_sidecar(path)
        files.append(NiftiFile(path, timed(cine, sidecar), sidecar))
        doubts += found
    scan = joined(files)
    return replace(scan, doubts=(*dict.fromkeys(doubts), *scan.doubts), scanner=scanner_of(files[0].sidecar))


def read_scan(short_axis: Sequence[Path], long_axes: Sequence[Path] = ()) -> Scan:
    """The short axis is one 4D file, or a file for each frame, slice or image; or absent."""
    views, notes = read_views(long_axes)
    if any(map(lacks_spacing, views)):
        notes.append(view_left_out(NO_SPACING) if short_axis else NO_SPACING)
    if not short_axis:
        return views_alone(views, notes, Person(), scanner_of(read_sidecar(long_axes[0])))
    scan, views = read_stack(short_axis), [view for view in views if not lacks_spacing(view)]
    doubts = dict.fromkeys((*scan.doubts, *doubt_order(scan.stack), *notes))
    return replace(scan, long_axes=(*scan.long_axes, *views), doubts=tuple(doubts))
