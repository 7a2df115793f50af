"""What counts as a cine, and sizes past which input is refused before it is decoded."""

import math

from cohort.kernels.values import Cine, Finding, VisitError

MOST_BYTES = 2 * 2**30
MOST_FILES = 20_000
MOST_VOXELS = 2**29
MOST_SLICES, MOST_FRAMES, MOST_MATRIX = 64, 200, 1024
LEAST_SLICES, LEAST_FRAMES, LEAST_MATRIX = 4, 2, 32
PIXEL_RANGE_MM = (0.3, 4.0)
SPACING_RANGE_MM = (2.0, 35.0)
BEAT_RANGE_MS = (250.0, 2500.0)
SPARSE_SPACING_MM = 15.0


def refuse_above(limit: int, amount: int, what: str) -> None:
    if amount > limit:
        raise VisitError("over a size limit", f"{amount:,} {what}; the limit is {limit:,}")


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a (slice, frame, row, column) shape that is too large."""
    refuse_above(MOST_SLICES, shape[0], "slices")
    refuse_above(MOST_FRAMES, shape[1], "frames")
    refuse_above(MOST_MATRIX, max(shape[2:]), "pixels a side")
    refuse_above(MOST_VOXELS, math.prod(shape), "voxels")


def check_spacing(what: str, size_mm: float, range_mm: tuple[float, float]) -> None:
    low, high = range_mm
    if not low <= size_mm <= high:
        raise VisitError("implausible spacing", f"{what} are {size_mm:.3g} mm apart, not {low:g} to {high:g}")


def check_pixels(pixel_mm: tuple[float, ...]) -> None:
    for size_mm in pixel_mm:
        check_spacing("pixels", size_mm, PIXEL_RANGE_MM)


def check_view(cine: Cine) -> None:
    """Refuse a slice or a stack that has too few frames or pixels, or pixels of a size that no scanner takes."""
    _, frames, *matrix = cine.pixels.shape
    if frames < LEAST_FRAMES:
        raise VisitError("not a cine", f"{frames} frame, and at least {LEAST_FRAMES} are needed")
    if min(matrix) < LEAST_MATRIX:
        raise VisitError("image too small", f"{matrix[0]} x {matrix[1]} pixels")
    check_pixels(cine.pixel_mm)


def check_stack(cine: Cine) -> list[Finding]:
    """Refuse a short-axis stack that can't be measured; return doubts about one that can."""
    check_view(cine)
    if len(cine.pixels) < LEAST_SLICES:
        raise VisitError("too few slices", f"{len(cine.pixels)}, and at least {LEAST_SLICES} are needed")
    check_spacing("slices", cine.slice_spacing_mm, SPACING_RANGE_MM)
    if cine.slice_spacing_mm > SPARSE_SPACING_MM:
        return [
            Finding(
                "sparse stack", f"slices are {cine.slice_spacing_mm:.1f} mm apart, so the volumes are coarse"
            )
        ]
    return []


def heart_rate_bpm(beat_ms: float, frames: int) -> float | None:
    """The rate, unless the beat is one that no heart has or the cine is ED and ES alone."""
    return 60_000 / beat_ms if frames > 2 and BEAT_RANGE_MS[0] <= beat_ms <= BEAT_RANGE_MS[1] else None
