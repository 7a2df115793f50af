"""Long-axis masks as NIfTI: reference labels to train and evaluate on, and another tool's masks to measure."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from cohort.kernels.values import Array, Cine, VisitError
from cohort.storage.errors import UsageError
from cohort.storage.inputs.nifti import read_cine

KINDS: tuple[Literal["2ch", "3ch", "4ch"], ...] = ("4ch", "2ch", "3ch")
LABELS = range(6)


@dataclass(frozen=True)
class LabelledView:
    """`masks` are (frame, row, column). A frame without an LV wasn't drawn."""

    subject: str
    kind: Literal["2ch", "3ch", "4ch"]
    cine: Cine
    masks: Array


def read_masks(path: Path) -> Cine:
    """One slice, whose pixels are the labels."""
    masks = read_cine(path)[0]
    if len(masks.pixels) != 1:
        raise VisitError("masks on another grid", f"{path} is not an image of (x, y, 1, frame)")
    if not np.isin(masks.pixels, LABELS).all():
        raise VisitError("unknown labels", f"{path} holds values other than {LABELS[0]} to {LABELS[-1]}")
    return masks


def label_files(data: Path) -> list[Path]:
    return sorted(path for kind in KINDS for path in data.rglob(f"label_la_{kind}.nii.gz"))


def labelled_views(data: Path) -> list[LabelledView]:
    """Every label_la_4ch.nii.gz under `data` with the la_4ch.nii.gz beside it, and likewise 2ch and 3ch."""
    views = []
    for path in label_files(data):
        image_path = path.with_name(path.name.removeprefix("label_"))
        if not image_path.exists():
            raise UsageError(f"{path} has no {image_path.name} beside it")
        try:
            cine, masks = read_cine(image_path)[0], read_masks(path).pixels
        except VisitError as error:
            raise UsageError(f"{path.parent}: {error}") from error
        if masks.shape != cine.pixels.shape:
            raise UsageError(f"{path} and {image_path.name} differ in size")
        kind = next(kind for kind in KINDS if kind in path.name)
        views.append(LabelledView(path.parent.name, kind, cine, masks[0].astype(np.uint8)))
    if not views:
        raise UsageError(f"{data} holds no label_la_4ch.nii.gz or its kin: see docs/long-axis.md")
    return views
