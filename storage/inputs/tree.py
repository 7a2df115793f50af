"""Listing an INPUT folder, and sorting its files by kind."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cohort.storage import own_files
from cohort.storage.dicom.magic import PREFIX_BYTES, looks_like_dicom
from cohort.storage.files import children, is_remote
from cohort.storage.identity import as_text
from cohort.storage.inputs.names import is_archive, is_clutter, is_nifti
from cohort.storage.inputs.sources import Skipped
from cohort.storage.store.folder import FOLDERS, LATER_FOLDERS, MARKER

EXPORTED = "an export of cohort"
RENAMED = "an archive or a NIfTI file with another ending (rename it)"
NOT_READ = {
    "an unfinished download": re.compile(r"\.(part|partial|crdownload|download)$", re.I),
    "an archive that isn't zip or tar (unpack it)": re.compile(
        r"\.(7z|rar|iso|zst|gz|bz2|xz|z01|7z\.001)$", re.I
    ),
    "a scan that isn't DICOM or NIfTI (convert it)": re.compile(
        r"\.(mh[ad]|nrrd|nhdr|par|hdr|mnc|mgz|mat|h5|hdf5|np[yz])$", re.I
    ),
    RENAMED: re.compile(r"\.(zip|tar|tgz|nii|gz)\.(\d+|bak|old)$", re.I),
}
PACKED_STARTS = (b"PK\3\4", b"\x1f\x8b")  # Of zip and gzip.
TABLES = (".csv.gz", ".tsv.gz", ".txt.gz", ".json")


@dataclass
class Folder:
    """`fault` says why it couldn't be listed."""

    path: Path
    archives: list[Path] = field(default_factory=list)
    niftis: list[Path] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)
    has_dicom: bool = False
    has_other_files: bool = False
    fault: str | None = None

    def walk(self) -> Iterator[Folder]:
        yield self
        for folder in self.folders:
            yield from folder.walk()


def beside_store(root: Path) -> list[Skipped]:
    return [
        (path, "a folder or archive inside the output of a run")
        for path, is_folder in children(root)
        if (is_folder or is_archive(path.name) or is_nifti(path.name))
        and path.name not in (*FOLDERS, *LATER_FOLDERS)
    ]


class Lister:
    """Lists each folder once, however many links lead to it, and notes the files that won't be read."""

    def __init__(self, with_exports: bool) -> None:
        self.with_exports = with_exports
        self.skipped: list[Skipped] = []
        self.visited: set[Path] = set()

    def list_folder(self, path: Path) -> Folder:
        folder = Folder(path)
        if (place := path.resolve()) in self.visited:
            return folder
        self.visited.add(place)
        try:
            entries = children(path)
        except OSError as error:
            return Folder(path, fault=as_text(str(error)))
        files = {file.name: file for file, is_folder in entries if not is_folder}
        if MARKER in files:
            self.skipped += beside_store(path)
            return folder
        if own_files.MANIFEST in files and not self.with_exports:
            exported = [files.pop(name) for name in own_files.OwnFiles(path).listed() if name in files]
            self.skipped += [(file, EXPORTED) for file in exported if is_nifti(file.name)]
        self.sort_files(folder, files)
        folder.folders = [
            self.list_folder(child)
            for child, is_folder in entries
            if is_folder and not is_clutter(child.name)
        ]
        return folder

    def sort_files(self, folder: Folder, files: dict[str, Path]) -> None:
        others = []
        for name, file in files.items():
            if is_clutter(name) or name.lower().endswith(TABLES):
                continue
            if is_archive(name):
                folder.archives.append(file)
            elif is_nifti(name):
                folder.niftis.append(file)
            elif why := next((why for why, ending in NOT_READ.items() if ending.search(name)), None):
                self.skipped.append((file, why))
            else:
                others.append(file)
        folder.has_other_files, folder.has_dicom = bool(others), self.holds_dicom(others)

    def holds_dicom(self, files: Iterable[Path]) -> bool:
        """Archives that have lost their ending are noted on the way."""
        for path in files:
            if not is_remote(path) and not path.is_file():
                continue
            try:
                with path.open("rb") as file:
                    start = file.read(PREFIX_BYTES)
            except OSError:
                return True  # Reading will meet the same fault, and give the visit its row.
            if looks_like_dicom(path.name, start):
                return True
            if not path.suffix and start.startswith(PACKED_STARTS):
                self.skipped.append((path, RENAMED))
        return False
