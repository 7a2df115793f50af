"""Finding the visits in what a user points at."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, children, location
from cohort.storage.identity import as_text
from cohort.storage.inputs.members import is_clutter
from cohort.storage.inputs.sources import CONTESTED, NO_SHORT_AXIS, NOT_INGESTED, Layout, Source
from cohort.storage.store.folder import FOLDERS, LATER_FOLDERS, MARKER, Store

BIOBANK_ARCHIVE = re.compile(r"(?P<eid>\d+)_(?P<field>20\d{3})_(?P<instance>\d)_\d+\.zip", re.I | re.ASCII)
SHORT_AXIS_FIELD, LONG_AXIS_FIELD = "20209", "20208"
SHORT_AXIS_NIFTI = re.compile(r"sa\.nii(\.gz)?", re.I)
LONG_AXIS_NIFTI = re.compile(r"la_[234]ch\.nii(\.gz)?", re.I)
ACDC_FILE = re.compile(r"(?P<patient>.+)_(?:(?P<cine>4d)|frame\d+)\.nii(\.gz)?")
ANY_NIFTI = re.compile(r"(?P<stem>.+?)\.nii(\.gz)?", re.I)
MOST_NAME_BYTES = 200


@dataclass
class Found:
    """One source for each visit, and (path, why) for what was passed over."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)


def named(name: str, layout: Layout, *paths: Path) -> Source:
    """A name too long for the store's files ends in a hash of the whole."""
    if len(raw := as_text(name).encode()) > MOST_NAME_BYTES:
        name = f"{raw[: MOST_NAME_BYTES - 9].decode(errors='ignore')}~{zlib.crc32(raw):08x}"
    return Source(as_text(name), None, layout, paths)


def matching(pattern: re.Pattern[str], files: Sequence[Path]) -> list[Path]:
    return [file for file in files if pattern.fullmatch(file.name)]


def nifti_sources(folder: Path, files: Sequence[Path]) -> list[Source]:
    """A folder of one patient gives its name to the visit. Several patients in it go by their files' names."""
    if short_axis := matching(SHORT_AXIS_NIFTI, files):
        source = named(folder.name, "nifti", short_axis[-1])
        return [replace(source, long_axes=tuple(matching(LONG_AXIS_NIFTI, files)))]
    frames, cines = defaultdict(list), {}
    for file in files:
        if (match := ACDC_FILE.fullmatch(file.name)) and match["cine"]:
            cines[match["patient"]] = [file]
        elif match:
            frames[match["patient"]].append(file)
    patients = frames | cines
    return [named(name if len(patients) > 1 else folder.name, "nifti", *patients[name]) for name in patients]


class Search:
    def __init__(self) -> None:
        self.found = Found()
        self.twins: dict[tuple[str, int], list[Path]] = defaultdict(list)
        self.visited: set[Path] = set()

    def add_archive(self, path: Path) -> None:
        match = BIOBANK_ARCHIVE.fullmatch(path.name)
        if match is None:
            self.found.sources.append(named(path.stem, "archive", path))
        elif match["field"] == SHORT_AXIS_FIELD:
            self.found.sources.append(Source(match["eid"], int(match["instance"]), "archive", (path,)))
        elif match["field"] == LONG_AXIS_FIELD:
            self.twins[match["eid"], int(match["instance"])].append(path)
        else:
            self.found.skipped.append((path, "an archive of another UK Biobank field"))

    def add_file(self, path: Path) -> None:
        nifti = ANY_NIFTI.fullmatch(path.name)
        if is_clutter(path.name) or not (nifti or path.suffix.lower() == ".zip"):
            raise UsageError(f"{path} is not a zip archive, a NIfTI file or a folder")
        if nifti is None:
            self.add_archive(path)
        else:
            name = path.parent.name if SHORT_AXIS_NIFTI.fullmatch(path.name) else nifti["stem"]
            self.found.sources.append(named(name, "nifti", path))

    def note_beside_store(self, root: Path) -> None:
        self.found.skipped += [
            (path, "a folder or archive inside the output of a run")
            for path, is_folder in children(root)
            if (is_folder or path.suffix.lower() == ".zip") and path.name not in (*FOLDERS, *LATER_FOLDERS)
        ]

    def walk(self, folder: Path) -> Iterator[Path]:
        """Add the archives and NIfTI visits at any depth; yield the folders that hold other files."""
        if folder.resolve() in self.visited:
            return
        self.visited.add(folder.resolve())
        try:
            entries = [entry for entry in children(folder) if not is_clutter(entry[0].name)]
        except OSError as error:
            fault = ("unreadable folder", as_text(str(error)))
            self.found.sources.append(replace(named(folder.name, "folder", folder), fault=fault))
            return
        files = [path for path, is_folder in entries if not is_folder]
        archives = [file for file in files if file.suffix.lower() == ".zip"]
        if any(file.name == MARKER for file in files):
            self.note_beside_store(folder)
            return
        for archive in archives:
            self.add_archive(archive)
        if sources := nifti_sources(folder, files):
            self.found.sources += sources
            holders = [holder for path, is_folder in entries if is_folder for holder in self.walk(path)]
            self.found.skipped += [(holder, "a folder inside a NIfTI visit") for holder in holders]
            return
        if len(files) > len(archives):
            yield folder
        self.found.skipped += [
            (file, "a NIfTI file not called sa.nii.gz") for file in matching(ANY_NIFTI, files)
        ]
        for path, is_folder in entries:
            yield from self.walk(path) if is_folder else ()

    def add_folder(self, root: Path) -> None:
        holders = list(self.walk(root))
        if not holders:
            return
        from cohort.storage.inputs.study_folders import (
            are_one_study,  # Loads pydicom.
            dicom_files,
        )

        def holds_dicom(folder: Path) -> bool:
            try:
                return any(dicom_files(folder, recurse=False))
            except OSError:
                return True  # Reading will meet the same fault, and give the visit its row.

        tops: dict[Path, bool] = {}
        for holder in holders:
            top = root.joinpath(*holder.relative_to(root).parts[:1])
            tops[top] = tops.get(top, False) or holds_dicom(holder)
        parts = [(top, top != root) for top, has_dicom in tops.items() if has_dicom]
        is_disc = len(parts) == 1 and (parts[0][0].name.upper() == "DICOM" or (root / "DICOMDIR").exists())
        if is_disc or (len(parts) > 1 and are_one_study(parts)):
            self.found.sources.append(named(root.name, "folder", root))
        else:
            self.found.sources += [
                named(top.name, "folder" if deep else "loose files", top) for top, deep in parts
            ]
        used = {folder for source in self.found.sources for folder in source.paths[0].parents}
        empty = [top for top, has_dicom in tops.items() if not has_dicom and top != root and top not in used]
        self.found.skipped += [(top, "a folder without scans") for top in empty]

    def settle(self) -> Found:
        """Pair the twins, and make one failing source of any that claim the same name."""
        claims = defaultdict(list)
        for source in dict.fromkeys(self.found.sources):
            claims[source.name].append(source)
        sources = []
        for source, *rivals in claims.values():
            twins = (
                self.twins.pop((source.subject_id, source.visit), None) if source.visit is not None else None
            )
            source = replace(source, long_axes=tuple(dict.fromkeys(twins))) if twins else source
            sources.append(contested(source, [rival.location for rival in rivals]) if rivals else source)
        for (eid, instance), paths in self.twins.items():
            fault = (NO_SHORT_AXIS, f"{paths[0].name} has no {SHORT_AXIS_FIELD} archive with it")
            sources.append(Source(eid, instance, "archive", (paths[0],), fault=fault))
        return Found(sorted(sources, key=lambda source: source.name), self.found.skipped)


def contested(source: Source, rivals: Sequence[str]) -> Source:
    detail = " and ".join([source.location, *rivals]) + "; remove or rename all but one"
    return replace(source, fault=(CONTESTED, detail))


def stored_sources(store: Store) -> list[Source]:
    """Another output folder as input. What it couldn't read keeps its row."""
    return [
        Source(
            record.subject_id,
            record.visit,
            "zarr",
            (store.zarr_path(record.name),),
            fault=None if record.stored else (NOT_INGESTED, "; ".join(record.reasons)),
        )
        for record in store.records()
    ]


def discover(inputs: PathLike | Sequence[PathLike], out: Path | None = None) -> Found:
    """`out` may be among the inputs once it is a store: its visits are taken up anyway."""
    search = Search()
    for given in inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]:
        if not (path := location(given)).exists():
            raise UsageError(f"{given} does not exist")
        is_out = out is not None and path.resolve() == out.resolve()
        if not path.is_dir():
            search.add_file(path)
        elif (path / MARKER).exists():
            search.found.sources += [] if is_out else stored_sources(Store.open(path))
            search.note_beside_store(path)
        elif is_out:
            raise UsageError(f"{given} is both input and output: choose another output folder")
        else:
            search.add_folder(path)
    return search.settle()


def skipped_lines(skipped: Sequence[tuple[Path, str]]) -> list[str]:
    examples = {why: path for path, why in reversed(skipped)}
    counts = Counter(why for _, why in skipped)
    return [as_text(f"Passed over {count}: {why}, such as {examples[why]}") for why, count in counts.items()]
