"""Incomplete stacks whose answer is known, made by cutting labelled ones."""

from dataclasses import replace

import numpy as np

from cohort.kernels.geometry.heart import End
from cohort.kernels.values import Array, Cine, Label
from cohort.storage.inputs.size_limits import LEAST_SLICES


def kept_slices(ed_masks: Array, end: End, count: int) -> slice | None:
    """What is left of a base-first stack without `count` slices that hold LV at ED, and any beyond them.

    None where too little would be left to measure.
    """
    if count == 0:
        return slice(0, len(ed_masks))
    first, *_, last = np.flatnonzero((ed_masks == Label.LV).any((1, 2))).tolist() * 2
    kept = slice(first + count, len(ed_masks)) if end == "base" else slice(0, last + 1 - count)
    return kept if kept.stop - kept.start >= LEAST_SLICES and count <= last - first - 1 else None


def cut(cine: Cine, kept: slice) -> Cine:
    affine = cine.affine.copy()
    affine[:, 3] += kept.start * affine[:, 2]
    slice_mm = cine.slice_mm[kept] - cine.slice_mm[kept.start]
    return replace(cine, pixels=cine.pixels[kept], slice_mm=slice_mm, affine=affine)
