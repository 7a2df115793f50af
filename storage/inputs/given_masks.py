"""Masks from another tool, to be measured in place of ours."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.storage.errors import UsageError

NAMES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
EXAMPLE = "lv=1,myocardium=2,rv=3"


@dataclass(frozen=True)
class GivenMasks:
    """`numbers` are the files' values for LV cavity, myocardium and RV cavity."""

    folder: Path
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, folder: Path, labels: str | None) -> "GivenMasks":
        """Tools disagree on the order of the labels, so it has no default."""
        pairs = [
            re.fullmatch(r"\s*(\w+)\s*=\s*([1-9]\d?)\s*", pair) for pair in (labels or "").lower().split(",")
        ]
        numbers = {pair[1]: int(pair[2]) for pair in pairs if pair}
        if numbers.keys() != NAMES.keys() or len(set(numbers.values())) != len(pairs):
            raise UsageError(f"say what the masks' numbers mean, such as --mask-labels {EXAMPLE}")
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder of masks")
        return cls(folder, tuple(numbers[name] for name in NAMES))

    def path(self, visit_name: str) -> Path:
        return self.folder / visit_name / "seg_sa.nii.gz"

    def fingerprint(self, visit_name: str) -> str:
        path = self.path(visit_name)
        return f"{path.stat().st_size} {path.stat().st_mtime}" if path.exists() else "absent"

    def read(self, visit_name: str, cine: Cine) -> Array:
        from cohort.storage.inputs.nifti import read_cine

        if not (path := self.path(visit_name)).exists():
            raise VisitError("no masks given", f"{path} does not exist")
        given = read_cine(path)[0]
        ours, theirs = (
            grid.affine[:3, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0) for grid in (cine, given)
        )
        # A plain identity says nothing of direction: many tools write it.
        is_turned = not np.allclose(theirs, np.eye(3)) and not np.allclose(theirs, ours, atol=0.05)
        if given.pixels.shape != cine.pixels.shape or is_turned:
            raise VisitError(
                "masks on another grid", f"{path} doesn't match what `cohort export --images` writes"
            )
        if not np.isin(given.pixels, (0, *self.numbers)).all():
            raise VisitError("unknown labels", f"{path} holds values other than 0 and {self.numbers}")
        if not given.pixels.any((0, 2, 3)).all():
            raise VisitError("masks lack frames", f"{path} has frames with no labels")
        table = np.zeros(max(self.numbers) + 1, np.uint8)
        table[list(self.numbers)] = list(NAMES.values())
        return table[given.pixels.astype(np.uint8)]
