"""Cines and masks as NIfTI, written as (x, y, slice, frame) and read as the header tells."""

import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

from cohort.kernels.values import Array, Cine, Finding, VisitError
from cohort.storage.inputs import size_limits

MM_PER_UNIT = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}
# ukbb_cardiac writes seconds and names no unit.
MS_PER_UNIT = {"sec": 1000.0, "msec": 1.0, "usec": 0.001, "unknown": 1000.0}
SPACING_TOLERANCE = 0.01
SLICE_OVER_PIXEL = 1.5
GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Grid:
    """What a header tells, with the axes in a `Cine`'s order. `axes` are where the file has them."""

    shape: tuple[int, int, int, int]
    axes: tuple[int, int, int, int]
    affine: Array
    step_ms: float
    doubts: list[Finding]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Blame the file for whatever goes wrong in decoding it."""
    try:
        yield
    except VisitError, MemoryError:
        raise
    except Exception as error:  # nibabel raises a dozen kinds on broken files.
        if isinstance(error, OSError) and (error.errno or not path.exists()):
            raise  # The file system's fault, which may pass.
        raise VisitError("unreadable NIfTI", f"{path.name}: {error}") from error


def geometry(image: nibabel.Nifti1Image) -> tuple[Array, list[Finding]]:
    """The affine in millimetres, and a doubt if the header gives two different voxel sizes."""
    affine = np.array(image.affine, float)
    if image.shape[2:3] == (1,) and not affine[:3, 2].any():  # One slice needs no third axis.
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] *= image.header["pixdim"][3] / (np.linalg.norm(affine[:3, 2]) or 1)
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


@contextmanager
def opened(path: Path) -> Iterator[nibabel.Nifti1Image]:
    """Only the header is read until the pixels are asked for."""
    with naming(path), path.open("rb") as raw:
        is_packed = raw.read(len(GZIP_MAGIC)) == GZIP_MAGIC  # Browsers unpack a download and keep its name.
        raw.seek(0)
        file = gzip.GzipFile(fileobj=raw) if is_packed else raw
        is_second = nibabel.Nifti2Header.may_contain_header(file.read(nibabel.Nifti2Header.sizeof_hdr))
        file.seek(0)
        kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        yield kind.from_file_map(kind.make_file_map({"image": file}), mmap=False)


def slice_axis(shape: Sequence[int], affine: Array) -> int:
    """Converters turn a stack to the patient's axes, so that any of the three may run through the slices."""
    if min(shape) == 1:
        return 2 if shape[2] == 1 else shape.index(1)
    sizes_mm = nibabel.affines.voxel_sizes(affine)
    thickest = int(sizes_mm.argmax())
    if (
        sizes_mm[thickest] > SLICE_OVER_PIXEL * np.median(sizes_mm)
        and shape[thickest] <= size_limits.MOST_SLICES
    ):
        return thickest
    return 2 if shape[2] == min(shape) else shape.index(min(shape))


def grid_of(image: nibabel.Nifti1Image, name: str) -> Grid:
    space, later = (*image.shape, 1, 1)[:3], image.shape[3:]
    # Tools that take the frames for a voxel's components put them in the fifth dimension.
    time_axes = [axis for axis, size in enumerate(later, 3) if size > 1]
    if len(time_axes) > 1:
        raise VisitError("not a cine", f"{name} has more dimensions than (x, y, slice, frame)")
    affine, doubts = geometry(image)
    through = slice_axis(space, affine)
    across, down = (axis for axis in range(3) if axis != through)
    pixdim = image.header["pixdim"][1:]
    steps = [float(pixdim[axis]) for axis in (*time_axes, 3) if pixdim[axis] not in (0, 1)]
    return Grid(
        (space[through], math.prod(later), space[down], space[across]),
        (through, 3, down, across),
        affine[:, [across, down, through, 3]],
        (steps[0] if steps else 0) * MS_PER_UNIT.get(image.header.get_xyzt_units()[1], 0),
        doubts,
    )


def read_cine(path: Path) -> tuple[Cine, list[Finding]]:
    """One file, and doubts about it."""
    with opened(path) as image:
        grid = grid_of(image, path.name)
        size_limits.check_size(grid.shape)
        size_limits.refuse_above(
            size_limits.MOST_BYTES, math.prod(image.shape) * image.get_data_dtype().itemsize, "bytes"
        )
        pixels = np.asarray(image.dataobj).reshape(*(*image.shape, 1, 1)[:3], -1).transpose(grid.axes)
    affine, doubts, step_ms, (slices, frames, _, _) = grid.affine, grid.doubts, grid.step_ms, grid.shape
    if pixels.dtype.kind not in "iuf":
        raise VisitError("not a cine", f"{path.name} holds {pixels.dtype} values, not magnitudes")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        doubts.append(
            Finding("missing pixels", f"{path.name} holds NaN or infinite values, which were set to 0")
        )
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
    column_mm, row_mm = nibabel.affines.voxel_sizes(affine)[:2].tolist()
    normal = np.cross(affine[:3, 0], affine[:3, 1]) / (column_mm * row_mm)
    rate = size_limits.heart_rate_bpm(step_ms * frames, frames)
    cine = Cine(
        pixels.astype(pixels.dtype.newbyteorder("="), order="C", copy=False),
        pixel_mm=(row_mm, column_mm),
        slice_mm=np.arange(slices) * abs(normal @ affine[:3, 2]),
        affine=affine,
        time_ms=np.arange(frames) * step_ms if rate else None,
        heart_rate_bpm=rate,
    )
    return cine, doubts


def write_nifti(path: Path, cine: Cine, description: str = "") -> None:
    image = nibabel.Nifti1Image(cine.pixels.transpose(3, 2, 0, 1), cine.affine, dtype=cine.pixels.dtype)
    image.header["descrip"] = description
    if cine.time_ms is None:
        image.header.set_xyzt_units("mm")
    else:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = np.diff(cine.time_ms).mean() / 1000
    nibabel.save(image, path)
