"""Long-axis masks as NIfTI: reference labels to train and evaluate on, and another tool's masks to measure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohort.kernels.values import KINDS, Array, Cine, Kind, Label, LongAxisMask, VisitError
from cohort.storage.errors import UsageError
from cohort.storage.inputs.mask_files import OTHER_GRID, OUR_NUMBERS, as_labels, on_grid_of, read_saved
from cohort.storage.inputs.nifti import read_cine

ATRIAL_NUMBERS = (4, 5)
LEAST_LV_PIXELS = 30


@dataclass(frozen=True)
class LabelledView:
    """`masks` are (frame, row, column). A frame without an LV wasn't drawn."""

    subject: str
    kind: Kind
    cine: Cine
    masks: Array

    @property
    def drawn_frames(self) -> Array:
        return np.flatnonzero(has_lv(self.masks))


def has_lv(masks: Array) -> Array:
    return np.asarray((masks == Label.LV).sum((1, 2)) >= LEAST_LV_PIXELS)


def read_view_mask(
    path: Path, views: Sequence[Cine], numbers: tuple[int, ...] = OUR_NUMBERS + ATRIAL_NUMBERS
) -> tuple[int, Array]:
    """Which of the views a file was drawn on, and its (frame, row, column) labels.

    Files without a true orientation can all share one grid. The view with the brightest LV is then meant.
    """
    saved, placed = read_saved(path), {}
    labels = as_labels(saved.voxels, numbers, path)
    for index, view in enumerate(views):
        with suppress(VisitError):
            if (masks := on_grid_of(view, labels, saved.affine, path)).shape == view.pixels.shape:
                placed[index] = masks[0]
    if not placed:
        raise VisitError(
            OTHER_GRID, f"{path} has the pixels and frames of none of the visit's long-axis views"
        )

    def brightness(index: int) -> float:
        pixels = views[index].pixels[0].astype(float)
        return float((pixels - pixels.mean())[placed[index] == Label.LV].sum() / (pixels.std() + 1e-9))

    best = max(placed, key=brightness)
    return best, placed[best]


def read_given(path: Path, kind: Kind, views: Sequence[Cine], numbers: tuple[int, ...]) -> LongAxisMask:
    """A file of `run --masks`."""
    view, masks = read_view_mask(path, views, numbers)
    if not has_lv(masks).all():
        raise VisitError("long-axis masks lack frames", f"{path} needs an LV cavity in every frame")
    return LongAxisMask(view, kind, masks)


def label_files(data: Path) -> list[tuple[Path, Kind]]:
    return sorted((path, kind) for kind in KINDS for path in data.rglob(f"label_la_{kind}.nii.gz"))


def labelled_views(data: Path) -> list[LabelledView]:
    """Every label_la_4ch.nii.gz under `data` with the la_4ch.nii.gz beside it, and likewise 2ch and 3ch."""
    views = []
    for path, kind in label_files(data):
        image_path = path.with_name(path.name.removeprefix("label_"))
        if not image_path.exists():
            raise UsageError(f"{path} has no {image_path.name} beside it")
        try:
            cine = read_cine(image_path)[0]
            views.append(LabelledView(path.parent.name, kind, cine, read_view_mask(path, [cine])[1]))
        except VisitError as error:
            raise UsageError(f"{path.parent}: {error}") from error
    if not views:
        raise UsageError(f"{data} holds no label_la_4ch.nii.gz or its kin: see docs/long-axis.md")
    return views
