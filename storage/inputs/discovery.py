"""Finding the visits in what a user points at."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohort.storage.errors import UsageError
from cohort.storage.files import PathLike, location
from cohort.storage.identity import (
    LONG_AXIS_FIELD,
    SHORT_AXIS_FIELD,
    Identity,
    as_text,
    biobank_field,
    identity_of,
)
from cohort.storage.inputs import rivals
from cohort.storage.inputs.copies import without_copies
from cohort.storage.inputs.dicom_visits import DicomSearch
from cohort.storage.inputs.names import identity_named, is_archive, is_clutter, is_nifti
from cohort.storage.inputs.nifti_people import named_by_person
from cohort.storage.inputs.nifti_visits import has_known_layout, lone_file, nifti_visits
from cohort.storage.inputs.sources import NOT_INGESTED, Found, Skipped, Source
from cohort.storage.inputs.stored_names import with_stored_names
from cohort.storage.inputs.tree import EXPORTED, Folder, Lister, beside_store
from cohort.storage.store.folder import MARKER, Store

MOST_NAMED = 5


class Search:
    """UK Biobank's names tell all, so its archives are never opened here. Other inputs are left to their searches."""

    def __init__(self, with_exports: bool) -> None:
        self.lister = Lister(with_exports)
        self.found = Found(skipped=self.lister.skipped)
        self.twins: dict[Identity, list[Path]] = defaultdict(list)

    def take_by_field(self, path: Path) -> bool:
        """Whether the archive bears a name of UK Biobank's, and is dealt with."""
        field = biobank_field(path.name)
        if field == SHORT_AXIS_FIELD:
            self.found.sources.append(Source(*identity_of(path.name), "archive", (path,)))
        elif field:
            self.add_other_field(path, field)
        return field is not None

    def add_other_field(self, path: Path, field: str) -> None:
        if field == LONG_AXIS_FIELD:
            self.twins[identity_of(path.name)].append(path)
        else:
            self.found.skipped.append((path, "an archive of another UK Biobank field"))

    def add_file(self, path: Path) -> None:
        if is_clutter(path.name) or not (is_nifti(path.name) or is_archive(path.name)):
            raise UsageError(f"{path} is not a zip or tar archive, a NIfTI file or a folder")
        if is_nifti(path.name):
            self.found.sources.append(lone_file(path))
        elif not self.take_by_field(path):
            self.found.sources.append(Source(*identity_named(path.name), "archive", (path,)))

    def take_by_name(self, folder: Folder, root: Path, converted: list[Source]) -> None:
        """Take from the tree all but the DICOM whose headers must be read.

        NIfTI visits under other names than ukbb_cardiac's and ACDC's go to `converted`.
        """
        if folder.fault:
            fault = ("unreadable folder", folder.fault)
            self.found.sources.append(
                Source(*identity_named(folder.path.name), "folder", (folder.path,), fault=fault)
            )
        folder.archives = [path for path in folder.archives if not self.take_by_field(path)]
        for child in folder.folders:
            self.take_by_name(child, root, converted)
        niftis = nifti_visits(folder.niftis, root) if folder.niftis else Found()
        self.found.skipped += niftis.skipped
        converted += [source for source in niftis.sources if not has_known_layout(source)]
        if known := list(filter(has_known_layout, niftis.sources)):
            self.found.sources += known
            self.pass_over_dicom(folder, "DICOM inside a NIfTI visit")
        field = biobank_field(folder.path.name)
        if field and field != SHORT_AXIS_FIELD and any(each.has_dicom for each in folder.walk()):
            self.add_other_field(folder.path, field)
            self.pass_over_dicom(folder, None)

    def pass_over_dicom(self, folder: Folder, why: str | None) -> None:
        for each in folder.walk():
            self.found.skipped += [(each.path, why)] if why and each.has_dicom else []
            each.has_dicom = each.has_other_files = False

    def add_folder(self, path: Path) -> None:
        root, first = self.lister.list_folder(path), len(self.found.sources)
        converted: list[Source] = []
        self.take_by_name(root, path, converted)
        dicom = DicomSearch(root, self.found)
        dicom.search(root)
        names = {source.name for source in self.found.sources[first:] if source.is_dicom} if converted else ()
        for source in converted:
            if source.name not in names and dicom.visit_folders.isdisjoint(source.first_path.parents):
                self.found.sources.append(source)
            else:
                self.found.skipped.append((source.first_path, "NIfTI of a visit that is there as DICOM"))
        self.found.sources[first:] = named_by_person(self.found.sources[first:], path)
        if tops := [top.path for top in root.folders if holds_only_other_files(top)]:
            used = {folder for source in self.found.sources[first:] for folder in source.first_path.parents}
            used |= {*dicom.visit_folders, *(twin.parent for twins in self.twins.values() for twin in twins)}
            unused = [] if path in dicom.visit_folders else [top for top in tops if top not in used]
            self.found.skipped += [(top, "a folder without scans") for top in unused]

    def add_input(self, given: PathLike, out: Path | None) -> None:
        if not (path := location(given)).exists():
            raise UsageError(f"{given} does not exist")
        is_out = out is not None and path.resolve() == out.resolve()
        if not path.is_dir():
            self.add_file(path)
        elif (path / MARKER).exists():
            self.found.sources += [] if is_out else stored_sources(Store.open(path))
            self.found.skipped += beside_store(path)
        elif is_out:
            raise UsageError(f"{given} is both input and output: choose another output folder")
        else:
            self.add_folder(path)

    def settle(self) -> Found:
        """One source for each visit, with its long-axis twin."""
        rivals.settle(self.found)
        twins = {
            identity: tuple(without_copies(list(dict.fromkeys(paths)), self.found))
            for identity, paths in self.twins.items()
        }
        sources = []
        for source in self.found.sources:
            twin = twins.pop(source.identity, None) if twins else None
            if twin and source.layout in ("nifti", "zarr"):
                self.found.skipped += [
                    (path, "a DICOM long axis of a visit that isn't DICOM") for path in twin
                ]
            sources.append(replace(source, long_axes=twin) if twin and source.is_dicom else source)
        sources += [Source(*identity, "archive", (), paths) for identity, paths in twins.items()]
        return Found(sorted(sources, key=lambda source: source.name), self.found.skipped)


def holds_only_other_files(top: Folder) -> bool:
    folders = list(top.walk())
    has_scans = any(folder.has_dicom or folder.archives or folder.niftis for folder in folders)
    return not has_scans and any(folder.has_other_files for folder in folders)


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
    """`out` may be among the inputs once it is a store: its visits are taken up anyway.

    What cohort exported is input only where there is no other.
    """
    for with_exports in (False, True):
        search = Search(with_exports)
        for given in inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]:
            search.add_input(given, out)
        found = search.settle()
        if found.sources or not any(why == EXPORTED for _, why in found.skipped):
            break
    if out is not None and (out / MARKER).exists():
        found.sources = with_stored_names(found.sources, Store.open(out))
    return found


def skipped_lines(skipped: Sequence[Skipped]) -> list[str]:
    """A line for each reason, with the first few names."""
    paths = defaultdict(list)
    for path, why in skipped:
        paths[why].append(path)
    lines = []
    for why, some in paths.items():
        names = ", ".join([str(some[0]), *(path.name for path in some[1:MOST_NAMED])])
        lines.append(as_text(f"Passed over {len(some)}: {why}, such as {names}"))
    return lines
