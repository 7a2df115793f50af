"""A visit's folder in an export: which files belong to each kind, and replacing them."""

import gzip
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cohort.storage.files import names_in
from cohort.storage.own_files import OwnFiles

Kind = Literal["masks", "images", "meshes", "labels"]
STACKS = r"(sa|sa_E[DS]|la_[234]ch(_\d+)?)\.nii\.gz|sa_completed\.(nii\.gz|json)"
FILE_NAMES: dict[Kind, re.Pattern[str]] = {
    "masks": re.compile(rf"seg_({STACKS}|sa_shares\.json)"),
    "images": re.compile(STACKS),
    "meshes": re.compile(r"heart\.pvd|heart_\d{3}\.vtp"),
    "labels": re.compile(r"label_sa\.nii\.gz"),
}


def is_same_unpacked(path: Path, packed: bytes) -> bool:
    """Release 0.1.0 kept no list of its exports, and compressed them otherwise."""
    content = gzip.decompress(packed)
    try:
        with gzip.open(path) as file:
            return file.read(len(content) + 1) == content
    except OSError, EOFError, zlib.error:
        return False


@dataclass(frozen=True)
class VisitFolder:
    path: Path
    kinds: tuple[Kind, ...]

    def present(self) -> list[str]:
        """The files here that bear the names of these kinds, whoever wrote them."""
        patterns = [FILE_NAMES[kind] for kind in self.kinds]
        return [name for name in names_in(self.path, "") if any(each.fullmatch(name) for each in patterns)]

    def holds_foreign_files(self) -> bool:
        return bool(OwnFiles(self.path).foreign(self.present()))

    def changes(self, own: OwnFiles, files: dict[str, bytes]) -> tuple[dict[str, bytes], Iterable[str]]:
        """What to write and what to delete, so that the folder holds `files` and no others of these kinds."""
        unlisted = set(names_in(self.path, "")).difference(own.listed())
        wanted = {
            name: content
            for name, content in files.items()
            if not (name in unlisted and name.endswith(".gz") and is_same_unpacked(self.path / name, content))
        }
        return wanted, [name for name in self.present() if name not in files]

    def check(self, files: dict[str, bytes]) -> None:
        own = OwnFiles(self.path)
        own.plan(*self.changes(own, files))

    def write(self, files: dict[str, bytes]) -> None:
        own = OwnFiles(self.path)
        own.write(*self.changes(own, files))
