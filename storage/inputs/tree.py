"""Listing an INPUT folder, and sorting its files by kind."""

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
NOT_READ = {
    "an archive that isn't zip or tar (unpack it)": (
        ".7z",
        ".rar",
        ".iso",
        ".zst",
        ".gz",
        ".bz2",
        ".xz",
        ".z01",
    ),
    "a scan that isn't DICOM or NIfTI (convert it)": (
        *(".mha", ".mhd", ".nrrd", ".nhdr", ".par", ".hdr", ".mnc", ".mgz"),
        *(".mat", ".h5", ".hdf5", ".npy", ".npz"),
    ),
    "an unfinished download": (".part", ".partial", ".crdownload", ".download"),
}
TABLES = (".csv.gz", ".tsv.gz", ".txt.gz", ".json")


@dataclass
class Folder:
    """`fault` says why it couldn't be listed."""

    path: Path
    archives: list[Path] = field(default_factory=list)
    niftis: list[Path] = field(default_factory=list)
    folders: list["Folder"] = field(default_factory=list)
    has_dicom: bool = False
    has_other_files: bool = False
    fault: str | None = None

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()


def holds_dicom(files: Iterable[Path]) -> bool:
    try:
        for path in files:
            if is_remote(path) or path.is_file():
                with path.open("rb") as file:
                    if looks_like_dicom(path.name, file.read(PREFIX_BYTES)):
                        return True
    except OSError:
        return True  # Reading will meet the same fault, and give the visit its row.
    return False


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
            elif why := next((why for why, ends in NOT_READ.items() if name.lower().endswith(ends)), None):
                self.skipped.append((file, why))
            else:
                others.append(file)
        folder.has_other_files, folder.has_dicom = bool(others), holds_dicom(others)
