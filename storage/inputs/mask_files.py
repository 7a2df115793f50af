"""Masks as 3D Slicer, ITK-SNAP and other tools save them, put back on the grid of the scan.

An editor may reorder or reverse the axes, crop to what is drawn, change the data type and renumber the labels.
It keeps each voxel's place in the patient, so that is what we go by.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.storage.files import on_disk
from cohort.storage.inputs import size_limits

OUR_NUMBERS = (Label.LV.value, Label.MYOCARDIUM.value, Label.RV.value)
OTHER_GRID = "masks on another grid"
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Headers round, and ITK squares up a stack that was planned slightly askew.
STEP_TOLERANCE_VOXELS, ORIGIN_TOLERANCE_VOXELS = 0.05, 0.25
# In order of trial: "LV myocardium" is no cavity.
SEGMENT_NAMES = {
    Label.MYOCARDIUM: re.compile(r"myo|wall", re.I),
    Label.RV: re.compile(r"(?<![a-z])rv|right.?ventric", re.I),
    Label.LV: re.compile(r"(?<![a-z])lv|left.?ventric", re.I),
}


@dataclass(frozen=True)
class SavedMask:
    """`voxels` is (i, j, k, frame), and `affine` takes (i, j, k) to RAS+ millimetres."""

    voxels: Array
    affine: Array


def check_voxels(shape: tuple[int, ...], bytes_each: int) -> None:
    size_limits.refuse_above(size_limits.MOST_BYTES, math.prod(shape) * bytes_each, "bytes")


def read_nifti(file: Path) -> SavedMask:
    image: Any = nibabel.load(file, mmap=False)
    check_voxels(image.shape, image.get_data_dtype().itemsize)
    if image.ndim < 3 or sum(size > 1 for size in image.shape[3:]) > 1:
        raise ValueError(f"its shape is {image.shape}, not (x, y, slice) or (x, y, slice, frame)")
    has_position = image.header["sform_code"] or image.header["qform_code"]  # Else nibabel makes one up.
    affine = np.array(image.affine) if has_position else np.eye(4)
    return SavedMask(np.asarray(image.dataobj).reshape(*image.shape[:3], -1), affine)


def segment_number(name: str, label_value: int) -> int:
    """Slicer calls the labels of a file `Segment_1` and so on, and may give them other values as one edits."""
    for label, pattern in SEGMENT_NAMES.items():
        if pattern.search(name):
            return label.value
    numbered = re.fullmatch(r"(?:segment|label)[_ ](\d{1,2})", name, re.I)
    return int(numbered[1]) if numbered else label_value


def merged_segments(layers: Array, header: dict[str, Any]) -> Array:
    """(i, j, k, 1) from a Slicer segmentation's (i, j, k, layer). Where segments overlap, the cavities win."""
    segments = []
    for key in header:
        if match := re.fullmatch(r"Segment(\d+)_ID", key):
            prefix = f"Segment{match[1]}_"
            # Before Slicer 4.11, each segment had a layer to itself.
            layer = int(header.get(f"{prefix}Layer") or match[1])
            value = int(header.get(f"{prefix}LabelValue", 1))
            number = segment_number(header.get(f"{prefix}Name", ""), value)
            segments.append((number, layers[..., layer] == value))
    merged = np.zeros(layers.shape[:3], np.int32)
    for number, inside in sorted(segments, key=lambda segment: segment[0] != Label.MYOCARDIUM):
        merged[inside] = number
    return merged[..., None]


def read_nrrd(file: Path) -> SavedMask:
    check_voxels(tuple(map(int, nrrd.read_header(str(file))["sizes"])), bytes_each=1)
    voxels, header = nrrd.read(str(file))
    directions = np.array(header["space directions"], float)
    # A list of layers or frames has no direction. ITK instead gives frames a fourth dimension of space.
    spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3]
    if len(spatial) < 3 or voxels.ndim > 4:
        raise ValueError(f"its shape is {voxels.shape}: save one frame, or a sequence of label maps")
    voxels = np.moveaxis(voxels, spatial.tolist(), (0, 1, 2))
    voxels = voxels.reshape(*voxels.shape[:3], -1)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = directions[spatial, :3].T, header.get("space origin", np.zeros(3))[:3]
    if header.get("space") not in ("right-anterior-superior", "RAS"):
        affine = LPS_TO_RAS @ affine
    is_sequence = any(re.fullmatch(r"axis \d index type", key) for key in header)
    return SavedMask(
        merged_segments(voxels, header) if "Segment0_ID" in header and not is_sequence else voxels, affine
    )


def read_saved(path: Path) -> SavedMask:
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz", ".nrrd")):
        raise VisitError("unreadable mask", f"{path} is not NIfTI or NRRD: save it as .nii.gz or .nrrd")
    try:
        with on_disk(path) as file:
            return read_nrrd(file) if name.endswith(".nrrd") else read_nifti(file)
    except VisitError, MemoryError:
        raise
    except Exception as error:  # The two libraries raise a dozen kinds on broken files.
        raise VisitError("unreadable mask", f"{path}: {error}") from error


def as_labels(voxels: Array, numbers: tuple[int, ...], path: Path) -> Array:
    """`numbers` are the file's values for LV cavity, myocardium and RV cavity, and in a long axis the atria."""
    labels, is_known = np.zeros_like(voxels, np.uint8), voxels == 0
    for label, number in enumerate(numbers, Label.LV):
        # A file of scaled integers gives back 0.99998 for 1.
        inside = np.abs(voxels - number) < 0.01 if voxels.dtype.kind == "f" else voxels == number
        labels[inside] = label
        is_known |= inside
    if not is_known.all():
        example = voxels[~is_known][0]
        raise VisitError(
            "unknown labels", f"{path} holds values other than 0 and {numbers}, such as {example}"
        )
    if not labels.any():
        raise VisitError("empty masks", f"{path} has no labels")
    return labels


def by_position(labels: Array, affine: Array, cine: Cine) -> Array | None:
    """(column, row, slice, frame) on the scan's grid; None unless each labelled voxel is one of the scan's."""
    to_scan = np.linalg.solve(cine.affine, affine)
    steps, origin = np.rint(to_scan[:3, :3]), np.rint(to_scan[:3, 3])
    is_reordering = np.array_equal(steps @ steps.T, np.eye(3))
    if not (
        is_reordering
        and np.allclose(to_scan[:3, :3], steps, rtol=0, atol=STEP_TOLERANCE_VOXELS)
        and np.allclose(to_scan[:3, 3], origin, rtol=0, atol=ORIGIN_TOLERANCE_VOXELS)
    ):
        return None
    slices, _, rows, columns = cine.pixels.shape
    drawn = np.nonzero(labels.any(axis=3))
    places = (steps @ np.array(drawn) + origin[:, None]).astype(int)
    if (places < 0).any() or ((columns, rows, slices) <= places.T).any():
        return None
    placed = np.zeros((columns, rows, slices, labels.shape[3]), np.uint8)
    placed[tuple(places)] = labels[drawn]
    return placed


def says_nothing_of_position(affine: Array, cine: Cine) -> bool:
    """Many scripts write the identity, the voxel sizes alone, or the scan's axes without its origin."""
    ours, theirs = (each[:3, :3] / np.linalg.norm(each[:3, :3], axis=0) for each in (cine.affine, affine))
    plain_axes = (np.eye(3), LPS_TO_RAS[:3, :3], ours)
    return not affine[:3, 3].any() and any(np.allclose(theirs, axes, atol=0.05) for axes in plain_axes)


def read_mask_file(path: Path, cine: Cine, numbers: tuple[int, ...] = OUR_NUMBERS) -> Array:
    """(slice, frame, row, column) of `Label`, with as many frames as the file has."""
    saved = read_saved(path)
    return on_grid_of(cine, as_labels(saved.voxels, numbers, path), saved.affine, path)


def on_grid_of(cine: Cine, labels: Array, affine: Array, path: Path) -> Array:
    """A file's (column, row, slice, frame) labels, laid out as the cine is."""
    slices, _, rows, columns = cine.pixels.shape
    placed = by_position(labels, affine, cine)
    if placed is None and labels.shape[:3] == (columns, rows, slices):
        placed = labels if says_nothing_of_position(affine, cine) else None
    if placed is None:
        raise VisitError(
            OTHER_GRID,
            f"{path} has {labels.shape[:3]} voxels that don't lie on this visit's {(columns, rows, slices)}:"
            " draw on what `cohort export --images` writes for it, and don't resample",
        )
    return np.ascontiguousarray(placed.transpose(2, 3, 1, 0))
