"""Finding the visits in what a user points at."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, children, location
from cohort.storage.members import is_clutter
from cohort.storage.sources import Layout, Source, as_text
from cohort.storage.store import MARKER, Store

BIOBANK_ARCHIVE = re.compile(r"(?P<eid>\d+)_(?P<field>20\d{3})_(?P<instance>\d)_\d+\.zip", re.I | re.ASCII)
SHORT_AXIS_FIELD, LONG_AXIS_FIELD = "20209", "20208"
SHORT_AXIS_NIFTI = re.compile(r"sa\.nii(\.gz)?", re.I)
LONG_AXIS_NIFTI = re.compile(r"la_[234]ch\.nii(\.gz)?", re.I)
ACDC_CINE = re.compile(r".+_4d\.nii(\.gz)?")
ACDC_FRAME = re.compile(r".+_frame\d+\.nii(\.gz)?")
ANY_NIFTI = re.compile(r"(?P<stem>.+?)\.nii(\.gz)?", re.I)


@dataclass
class Found:
    """One source for each visit, and (path, why) for what was passed over."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)


def named(name: str, layout: Layout, *paths: Path) -> Source:
    return Source(as_text(name), None, layout, paths)


def matching(pattern: re.Pattern[str], files: Sequence[Path]) -> list[Path]:
    return [file for file in files if pattern.fullmatch(file.name)]


def nifti_source(folder: Path, files: Sequence[Path]) -> Source | None:
    paths = (
        matching(SHORT_AXIS_NIFTI, files)[-1:]
        or matching(ACDC_CINE, files)[-1:]
        or matching(ACDC_FRAME, files)
    )
    if not paths:
        return None
    return replace(named(folder.name, "nifti", *paths), long_axes=tuple(matching(LONG_AXIS_NIFTI, files)))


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
        if any(file.name == MARKER for file in files):
            return
        archives = [file for file in files if file.suffix.lower() == ".zip"]
        for archive in archives:
            self.add_archive(archive)
        if source := nifti_source(folder, files):
            self.found.sources.append(source)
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
        from cohort.storage.study_folders import are_one_study, dicom_files  # Loads pydicom.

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
        if len(parts) > 1 and are_one_study(parts):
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
            fault = ("no short axis", f"{paths[0].name} has no {SHORT_AXIS_FIELD} archive with it")
            sources.append(Source(eid, instance, "archive", (paths[0],), fault=fault))
        return Found(sorted(sources, key=lambda source: source.name), self.found.skipped)


def contested(source: Source, rivals: Sequence[str]) -> Source:
    detail = " and ".join([source.location, *rivals]) + "; remove or rename all but one"
    return replace(source, fault=("more than one input for the visit", detail))


def stored_sources(store: Store) -> list[Source]:
    """Another output folder as input. What it couldn't read keeps its row."""
    return [
        Source(
            record.subject_id,
            record.visit,
            "zarr",
            (store.zarr_path(record.name),),
            fault=None
            if record.stored and record.origin.fingerprint
            else ("not ingested", "; ".join(record.reasons)),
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
        elif is_out:
            raise UsageError(f"{given} is both input and output: choose another output folder")
        else:
            search.add_folder(path)
    return search.settle()


def skipped_lines(skipped: Sequence[tuple[Path, str]]) -> list[str]:
    examples = {why: path for path, why in reversed(skipped)}
    counts = Counter(why for _, why in skipped)
    return [as_text(f"Passed over {count}: {why}, such as {examples[why]}") for why, count in counts.items()]
