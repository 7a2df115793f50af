"""Masks from another tool, to be measured in place of ours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from cohort.kernels.values import KINDS, Label
from cohort.storage.covariates.id_lists import some
from cohort.storage.errors import UsageError
from cohort.storage.files import children
from cohort.storage.identity import as_text, identity_of, visit_name
from cohort.storage.inputs.long_axis_masks import ATRIAL_NUMBERS
from cohort.storage.own_files import OwnFiles

NAMES = {"lv": Label.LV, "myocardium": Label.MYOCARDIUM, "rv": Label.RV}
ATRIA = dict(zip(("la", "ra"), ATRIAL_NUMBERS, strict=True))
EXAMPLE = "lv=1,myocardium=2,rv=3"
SHORT_AXIS, SUFFIXES = "sa", (".nii.gz", ".nii")
STEMS = {SHORT_AXIS: "seg_sa"} | {kind: f"seg_la_{kind}" for kind in KINDS}
FIVE_LABEL_FILE = "seg4_la_4ch.nii.gz"  # ukbb_cardiac's. Its other long-axis masks hold only the atria.


def mask_files_in(folder: Path) -> list[tuple[str, Path]]:
    """Each with its key in STEMS."""
    files = [(view, folder / f"{stem}{suffix}") for (view, stem), suffix in product(STEMS.items(), SUFFIXES)]
    if (folder / FIVE_LABEL_FILE).exists():
        files = [*(file for file in files if file[0] == SHORT_AXIS), ("4ch", folder / FIVE_LABEL_FILE)]
    return [(view, path) for view, path in files if path.exists()]


@dataclass(frozen=True)
class GivenMask:
    """One visit's files, by SHORT_AXIS or the kind of long-axis view. `numbers` are as in `GivenMasks`."""

    paths: dict[str, Path]
    numbers: tuple[int, ...]

    @property
    def fingerprints(self) -> dict[str, str]:
        """Each changes with its file's size and time, and with what the numbers mean."""
        stats = {view: path.stat() for view, path in self.paths.items()}
        return {view: f"{view} {stat.st_size} {stat.st_mtime} {self.numbers}" for view, stat in stats.items()}

    def untouched_exports(self) -> set[str]:
        if self.numbers != (*NAMES.values(), *ATRIAL_NUMBERS):
            return set()
        return {view for view, path in self.paths.items() if OwnFiles(path.parent).is_ours(path.name)}

    def without(self, views: set[str]) -> GivenMask | None:
        paths = {view: path for view, path in self.paths.items() if view not in views}
        return GivenMask(paths, self.numbers) if paths else None


@dataclass(frozen=True)
class GivenMasks:
    """`numbers` are the files' values for LV cavity, myocardium, RV cavity, left atrium and right atrium."""

    folder: Path
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, folder: Path, labels: str | None) -> GivenMasks:
        """Tools disagree on the order of the ventricles' labels, so it has no default."""
        pairs = [
            re.fullmatch(r"\s*(\w+)\s*=\s*([1-9]\d?)\s*", pair) for pair in (labels or "").lower().split(",")
        ]
        numbers = {pair[1]: int(pair[2]) for pair in pairs if pair}
        if numbers.keys() - ATRIA.keys() != NAMES.keys() or len(set(numbers.values())) != len(pairs):
            raise UsageError(f"say what the masks' numbers mean, such as --mask-labels {EXAMPLE}")
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder of masks")
        # An atrium whose usual number is taken gets one that no mask holds.
        usual = {name: -number if number in numbers.values() else number for name, number in ATRIA.items()}
        return cls(folder, tuple((usual | numbers)[name] for name in (*NAMES, *ATRIA)))

    def by_visit(self) -> dict[str, GivenMask]:
        """By the visit's name. A mask's folder may be called as the input's is, such as `9000001_20209_2_0`."""
        found: dict[str, GivenMask] = {}
        for folder in (folder for folder, is_folder in children(self.folder) if is_folder):
            name = visit_name(*identity_of(as_text(folder.name)))
            for view, path in mask_files_in(folder):
                paths = found.setdefault(name, GivenMask({}, self.numbers)).paths
                if paths.setdefault(view, path) != path:
                    raise UsageError(f"{path} and {paths[view]} are masks of one visit: remove one")
        if not found:
            raise UsageError(f"{self.folder} holds no mask: each belongs at <visit>/seg_sa.nii.gz in it")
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
                name for name, mask in given.items() if mask.untouched_exports() == mask.paths.keys()
            ],
        }
        return [f"{len(names):,} {what}: {some(names)}" for what, names in cases.items() if names]
