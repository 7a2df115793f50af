"""Masks from another tool, to be measured in place of ours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cohort.kernels.values import Label
from cohort.storage.covariates.id_lists import some
from cohort.storage.errors import UsageError
from cohort.storage.files import children
from cohort.storage.identity import as_text, identity_of, visit_name
from cohort.storage.own_files import OwnFiles

NAMES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
EXAMPLE = "lv=1,myocardium=2,rv=3"
FILE_NAMES = ("seg_sa.nii.gz", "seg_sa.nii")


@dataclass(frozen=True)
class GivenMask:
    """One visit's file. The fingerprint changes with its size, its time and what its numbers mean."""

    path: Path
    numbers: tuple[int, ...]
    fingerprint: str

    def is_untouched_export(self) -> bool:
        return self.numbers == tuple(NAMES.values()) and OwnFiles(self.path.parent).is_ours(self.path.name)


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

    def by_visit(self) -> dict[str, GivenMask]:
        """By the visit's name. A mask's folder may be called as the input's is, such as `9000001_20209_2_0`."""
        found: dict[str, GivenMask] = {}
        for folder, is_folder in children(self.folder):
            paths = [folder / name for name in FILE_NAMES if is_folder and (folder / name).exists()]
            name = visit_name(*identity_of(as_text(folder.name)))
            if name in found and paths:
                paths.append(found[name].path)
            if len(paths) > 1:
                raise UsageError(f"{paths[0]} and {paths[1]} are masks of one visit: remove one")
            if paths:
                stat = paths[0].stat()
                found[name] = GivenMask(
                    paths[0], self.numbers, f"{stat.st_size} {stat.st_mtime} {self.numbers}"
                )
        if not found:
            raise UsageError(f"{self.folder} holds no mask: each belongs at <visit>/{FILE_NAMES[0]} in it")
        return found

    def notes(self, visit_names: Sequence[str]) -> list[str]:
        """Of the masks and visits that have no partner, and of masks that nobody edited."""
        given = self.by_visit()
        cases = {
            f"mask(s) in {self.folder} match no visit": sorted(given.keys() - set(visit_names)),
            f"visit(s) have no mask in {self.folder}, and keep their own": [
                name for name in visit_names if name not in given
            ],
            "mask(s) are unedited exports, which replace no mask that a visit already has": [
                name for name, mask in given.items() if mask.is_untouched_export()
            ],
        }
        return [f"{len(names):,} {what}: {some(names)}" for what, names in cases.items() if names]
