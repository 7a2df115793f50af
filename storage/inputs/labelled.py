"""Readers of reference labels, for training and evaluation."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from cohort.kernels.values import Array, Cine, Label, LabelledStack, VisitError
from cohort.storage.errors import UsageError
from cohort.storage.inputs.names import natural_order
from cohort.storage.inputs.nifti import read_cine, read_scan

ACDC_LABELS = np.array([Label.BACKGROUND, Label.RV, Label.MYOCARDIUM, Label.LV], np.uint8)
OWN_LABELS = "label_sa.nii.gz"
SUNNYBROOK_NAME = re.compile(r"images/(?P<subject>SC-.+)-IM-\d+-(?P<image>\d+)\.dcm\.png")
SUNNYBROOK_STUDIES = {"SC-HF-I-01", "SC-HF-I-02", "SC-HF-I-04"}
SUNNYBROOK_FRAMES = 20
SUNNYBROOK_PIXEL_MM = 1.35  # The pictures carry no spacing; the studies have 1.3 to 1.4 mm.
SUNNYBROOK_SPACING_MM = 9.0


@dataclass(frozen=True)
class Reference:
    """A subject's labelled frames. `masks` matches `cine`; `frames` are their places in the whole scan."""

    subject: str
    cine: Cine
    masks: Array
    frames: list[int]
    diagnosis: str | None = None

    @property
    def drawn(self) -> Array:
        """(label,). A structure that no slice of any frame holds was not drawn, as when only the LV was."""
        return np.array([(self.masks == label).any() for label in Label])

    def base_first(self) -> Reference:
        """Turned so that the wider end of the ventricles comes first."""
        areas = np.trim_zeros(np.count_nonzero(self.masks, axis=(2, 3)).max(1))
        if areas[: len(areas) // 2].sum() >= areas[::-1][: len(areas) // 2].sum():
            return self
        affine = self.cine.affine.copy()
        affine[:, 2], affine[:, 3] = -affine[:, 2], affine @ [0, 0, len(self.masks) - 1, 1]
        return replace(
            self,
            cine=replace(self.cine, pixels=self.cine.pixels[::-1], affine=affine),
            masks=self.masks[::-1],
        )

    def stacks(self) -> Iterator[LabelledStack]:
        """A stack for each frame."""
        turned, drawn = self.base_first(), np.tile(self.drawn, (len(self.masks), 1))
        for images, masks in zip(turned.cine.pixels.swapaxes(0, 1), turned.masks.swapaxes(0, 1), strict=True):
            yield LabelledStack(
                images, masks, self.cine.pixel_mm, self.cine.slice_spacing_mm, drawn, self.subject
            )


def labelled_folders(data: Path) -> list[Path]:
    """Folders in ACDC's layout, or with label_sa.nii.gz beside sa.nii.gz."""
    patterns = ("*_frame*_gt.nii.gz", OWN_LABELS)
    return sorted({path.parent for pattern in patterns for path in data.resolve().rglob(pattern)})


def read_reference(folder: Path) -> Reference:
    try:
        return read_own_labels(folder) if (folder / OWN_LABELS).exists() else read_acdc_labels(folder)
    except (VisitError, FileNotFoundError) as error:
        raise UsageError(f"can't use the labels in {folder}: {error}") from error


def read_masks(paths: list[Path], cine: Cine) -> Array:
    masks = read_scan(paths).stack.pixels
    if masks.shape != cine.pixels.shape:
        raise VisitError(f"the masks' shape is {masks.shape}, but the images' is {cine.pixels.shape}")
    if not np.isin(masks, list(Label)).all() or not masks.any():
        raise VisitError("masks must hold the labels 0 to 3 only, and not just 0")
    return masks.astype(np.uint8)


def read_acdc_labels(folder: Path) -> Reference:
    paths = sorted(folder.glob("*_frame*_gt.nii.gz"), key=natural_order)
    cine = read_scan([path.with_name(path.name.replace("_gt.nii", ".nii")) for path in paths]).stack
    frames = list(range(len(paths)))
    if any(folder.glob("*_4d.nii.gz")):
        frames = [int(re.findall(r"_frame(\d+)", path.name)[-1]) - 1 for path in paths]
    about = folder / "Info.cfg"
    group = re.search(r"Group: *(\w+)", about.read_text()) if about.exists() else None
    return Reference(
        folder.name, cine, ACDC_LABELS[read_masks(paths, cine)], frames, group[1] if group else None
    )


def read_own_labels(folder: Path) -> Reference:
    """Frames without any label count as not drawn."""
    cine = read_cine(folder / "sa.nii.gz")[0]
    masks = read_masks([folder / OWN_LABELS], cine)
    frames = np.flatnonzero(masks.any((0, 2, 3))).tolist()
    drawn = replace(cine, pixels=cine.pixels[:, frames], time_ms=None)
    return Reference(folder.name, drawn, masks[:, frames], frames)


def training_stacks(data: Path) -> list[LabelledStack]:
    """Every labelled stack under `data`, but for the subjects kept for validation."""
    folders = [folder for folder in labelled_folders(data) if not is_held_out(folder.name)]
    stacks = [stack for folder in folders for stack in read_reference(folder).stacks()]
    for archive in sorted(data.rglob("labelled-slices.zip")):
        stacks += [stack for stack in sunnybrook_stacks(archive) if not is_held_out(stack.subject)]
    if not stacks:
        raise UsageError(f"no labelled scans to train on in {data}: see docs/training.md for the layouts")
    return stacks


def is_held_out(subject: str) -> bool:
    """Subjects of the public sets whose number divides by 5, and Sunnybrook's whole studies."""
    numbered = re.fullmatch(r"(?:patient|bowl|SC-.+-)(\d+)", subject)
    return subject in SUNNYBROOK_STUDIES or (numbered is not None and int(numbered[1]) % 5 == 0)


def sunnybrook_stacks(archive: Path) -> Iterator[LabelledStack]:
    """Restack Sunnybrook's loose pictures: image numbers run through the frames, then base to apex."""
    with zipfile.ZipFile(archive) as pictures:
        names = set(pictures.namelist())

        def read(folder: str, name: str) -> Array | None:
            member = name.replace("images", folder, 1)
            if member not in names:
                return None
            return np.asarray(Image.open(io.BytesIO(pictures.read(member))).convert("L"))

        frames = defaultdict(list)
        for match in filter(None, map(SUNNYBROOK_NAME.fullmatch, sorted(names))):
            frames[match["subject"], int(match["image"]) % SUNNYBROOK_FRAMES].append(match[0])
        for (subject, _), members in frames.items():
            images = np.stack([np.asarray(read("images", name)) for name in members])
            masks, drawn = np.zeros_like(images), np.zeros((len(images), len(Label)), bool)
            for index, name in enumerate(members):
                for label, folder in ((Label.MYOCARDIUM, "o_labels"), (Label.LV, "i_labels")):
                    if (inside := read(folder, name)) is not None:
                        masks[index, inside > 0], drawn[index, label] = label, True
            pixel_mm = (SUNNYBROOK_PIXEL_MM, SUNNYBROOK_PIXEL_MM)
            yield LabelledStack(images, masks, pixel_mm, SUNNYBROOK_SPACING_MM, drawn, subject)
