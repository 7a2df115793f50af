"""Cines and masks as NIfTI, whose axes are (x, y, slice, frame)."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np

from cohort.kernels.values import Array, Cine, Finding, Scan, VisitError
from cohort.storage.files import on_disk
from cohort.storage.inputs import size_limits

MM_PER_UNIT = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}
# ukbb_cardiac writes seconds and names no unit.
MS_PER_UNIT = {"sec": 1000.0, "msec": 1.0, "usec": 0.001, "unknown": 1000.0}
SPACING_TOLERANCE = 0.01


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Blame the file for whatever goes wrong in decoding it."""
    try:
        yield
    except (VisitError, MemoryError):
        raise
    except Exception as error:  # nibabel raises a dozen kinds on broken files.
        if isinstance(error, OSError) and (error.errno or not path.exists()):
            raise  # The file system's fault, which may pass.
        raise VisitError("unreadable NIfTI", f"{path.name}: {error}") from error


def geometry(image: nibabel.Nifti1Image) -> tuple[Array, list[Finding]]:
    """The affine in millimetres, and a doubt if the header gives two different voxel sizes."""
    affine = np.array(image.affine, float)
    lengths, pixdim = nibabel.affines.voxel_sizes(affine), np.abs(image.header["pixdim"][1:4].astype(float))
    if not (np.isfinite(affine).all() and np.isfinite(pixdim).all() and lengths.all()):
        raise VisitError("implausible spacing", "the header's affine is not a valid one")
    # All ones is what writers leave when they don't know: ACDC's affines, for one.
    stated = [sizes for sizes in (pixdim, lengths) if not np.allclose(sizes, 1)] or [pixdim]
    doubts = []
    if not np.allclose(stated[0], stated[-1], rtol=SPACING_TOLERANCE):
        doubts.append(
            Finding(
                "conflicting spacing", f"used pixdim {pixdim.round(2)}, not the sform's {lengths.round(2)}"
            )
        )
    affine[:3, :3] *= stated[0] / lengths
    affine[:3] *= MM_PER_UNIT[image.header.get_xyzt_units()[0]]
    return affine, doubts


def read_cine(path: Path) -> tuple[Cine, list[Finding]]:
    """One file of three or four dimensions, and doubts about it."""
    with naming(path), on_disk(path) as file:
        image = nibabel.load(file, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image) or image.ndim not in (3, 4):
            raise VisitError("not a cine", f"{path.name} is not an image of (x, y, slice, frame)")
        columns, rows, slices, frames = (*image.shape, 1)[:4]
        size_limits.check_size((slices, frames, rows, columns))
        size_limits.refuse_above(
            size_limits.MOST_BYTES, math.prod(image.shape) * image.get_data_dtype().itemsize, "bytes"
        )
        pixels = np.asarray(image.dataobj).reshape(columns, rows, slices, frames).transpose(2, 3, 1, 0)
        affine, doubts = geometry(image)
    if pixels.dtype.kind not in "iuf":
        raise VisitError("not a cine", f"{path.name} holds {pixels.dtype} values, not magnitudes")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        doubts.append(
            Finding("missing pixels", f"{path.name} holds NaN or infinite values, which were set to 0")
        )
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
    column_mm, row_mm = nibabel.affines.voxel_sizes(affine)[:2].tolist()
    normal = np.cross(affine[:3, 0], affine[:3, 1]) / (column_mm * row_mm)
    step = float(image.header["pixdim"][4])
    step_ms = step * MS_PER_UNIT.get(image.header.get_xyzt_units()[1], 0)
    rate = size_limits.heart_rate_bpm(step_ms * frames, frames)
    cine = Cine(
        pixels.astype(pixels.dtype.newbyteorder("="), order="C"),
        pixel_mm=(row_mm, column_mm),
        slice_mm=np.arange(slices) * abs(normal @ affine[:3, 2]),
        affine=affine,
        time_ms=np.arange(frames) * step_ms if rate else None,
        heart_rate_bpm=rate,
    )
    return cine, doubts


def read_scan(short_axis: Sequence[Path], long_axes: Sequence[Path] = ()) -> Scan:
    """The short axis is one 4D file, or a 3D file for each frame."""
    parts, found = zip(*map(read_cine, short_axis), strict=True)
    cine, doubts = parts[0], list(dict.fromkeys(doubt for some in found for doubt in some))
    if len(parts) > 1:
        if len({part.pixels.shape for part in parts}) > 1:
            raise VisitError("not a cine", "the frames' files differ in size")
        pixels = np.concatenate([part.pixels for part in parts], 1)
        cine = replace(cine, pixels=pixels, time_ms=None, heart_rate_bpm=None)
    views = []
    for path in long_axes:
        try:
            view = read_cine(path)[0]
            views.append(replace(view, pixels=view.pixels[:1], slice_mm=view.slice_mm[:1]))
        except VisitError as error:
            doubts.append(Finding("long axis left out", f"{error}"))
    return Scan(cine, tuple(views), doubts=tuple(doubts))


def write_nifti(path: Path, cine: Cine, description: str = "") -> None:
    image = nibabel.Nifti1Image(cine.pixels.transpose(3, 2, 0, 1), cine.affine, dtype=cine.pixels.dtype)
    image.header["descrip"] = description
    if cine.time_ms is None:
        image.header.set_xyzt_units("mm")
    else:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = np.diff(cine.time_ms).mean() / 1000
    nibabel.save(image, path)
