"""Finding the visits in a tree of DICOM. Headers tell what belongs together, and names tell whose it is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohort.storage.identity import Identity, identity_of, without_copy_mark, without_ending
from cohort.storage.inputs.copies import A_COPY
from cohort.storage.inputs.exams import (
    MOST_PARTS,
    MOST_VISITS,
    Exam,
    are_one_persons,
    exams_among,
    is_copy_of,
    make_one_study,
)
from cohort.storage.inputs.glimpses import Part
from cohort.storage.inputs.names import (
    identity_at,
    identity_named,
    is_archive,
    is_date,
    is_generic,
    looks_like_an_id,
    may_name_a_visit,
    names_a_group,
    names_a_viewer,
    owner_in,
    visit_at,
    visit_number,
)
from cohort.storage.inputs.sources import Found, Source
from cohort.storage.inputs.tree import Folder

NO_SCANS, NO_CINE = "an archive without scans", "an exam without a cine"


def tells_its_visit(name: str) -> bool:
    return identity_of(name).visit is not None or (name.startswith("ses-") and visit_number(name) is not None)


def has_own_name(part: Part) -> bool:
    """An archive such as `007.zip`, and unlike `dicom (1).zip`, `followup.zip` or `2021-05-01.zip`."""
    name = without_copy_mark(part.path.name)
    return part.is_archive and not (is_generic(name) or visit_number(name) is not None or is_date(name))


def may_be_of_its_folder(archive: Path) -> bool:
    """Whether the folder may name the person, as in `007/007_a.zip`, `007/accession123.zip` or `smith/2.zip`."""
    name, folder = without_ending(archive.name), archive.parent.name
    is_a_counter = len(name) == 1 and not names_a_group(folder)
    return is_a_counter or may_name_a_visit(name) or name.startswith(folder) or looks_like_an_id(folder)


def are_dated_visits(parts: Sequence[Part], count: int) -> bool:
    """Whether the headers alone show so many visits of one person."""
    exams = exams_among(parts) if 1 < count <= MOST_VISITS else []
    return len(exams) == count and are_one_persons([exam.seen[0] for exam in exams])


class DicomSearch:
    """Goes down from INPUT until a folder holds one person's scans only. That folder names the person."""

    def __init__(self, root: Folder, found: Found) -> None:
        self.root, self.found = root, found
        self.own_parts: dict[Path, list[Part]] = {}
        self.visit_folders: set[Path] = set()
        for folder in root.walk():
            loose = [Part(folder.path, is_archive=False)] if folder.has_dicom else []
            self.own_parts[folder.path] = loose + [Part(path, is_archive=True) for path in folder.archives]

    def parts_under(self, folder: Folder) -> list[Part]:
        return [part for each in folder.walk() for part in self.own_parts[each.path]]

    def search(self, folder: Folder) -> None:
        own = self.own_parts[folder.path]
        below = {child.path: parts for child in folder.folders if (parts := self.parts_under(child))}
        parts = [*own, *(part for some in below.values() for part in some)]
        units = [*([part] for part in own), *below.values()]
        if not parts:
            return
        if len(parts) <= MOST_PARTS and not self.holds_named_visits(folder, [*below, *folder.archives]):
            is_group = self.is_group(folder, below)
            if len(units) > 1 and (is_group or self.must_compare(folder, parts)) and make_one_study(units):
                self.add_study(folder, parts)
                return
            if not is_group and self.may_be_one_persons(folder, below) and self.add_person(folder, parts):
                return
        loose = [part for part in own if not part.is_archive]
        if loose:
            self.add_person(folder, loose, is_whole_folder=False)
        self.add_archives([part for part in own if part.is_archive], beside_a_visit=bool(loose))
        for child in folder.folders:
            self.search(child)

    def holds_named_visits(self, folder: Folder, entries: Sequence[Path]) -> bool:
        """Names that tell a visit's number come before the headers."""
        are_numbered = bool(entries) and all(visit_at(entry) is not None for entry in entries)
        are_instances = are_numbered and visit_number(entries[0].name) is None
        if are_instances or (are_numbered and len(entries) > 1 and folder is not self.root):
            return True
        return any(tells_its_visit(each.path.name) for child in folder.folders for each in child.walk())

    def is_group(self, folder: Folder, below: dict[Path, list[Part]]) -> bool:
        """Whether its folders are people's, even if there is one only: `site_A/007`, or `007` beside `008.zip`."""
        if folder.has_dicom or not below or not all(looks_like_an_id(path.name) for path in below):
            return False
        archives = (part for part in self.own_parts[folder.path] if looks_like_an_id(part.path.stem))
        return names_a_group(folder.path.name) or any(not part.holds_no_scan for part in archives)

    def must_compare(self, folder: Folder, parts: Sequence[Part]) -> bool:
        """What lies directly in INPUT, and any archive with a name of its own, is a visit unless proved a part."""
        return folder is self.root or any(map(has_own_name, parts))

    def may_be_one_persons(self, folder: Folder, below: dict[Path, list[Part]]) -> bool:
        """INPUT itself is taken for a cohort, unless it is a disc, or its folders are named and dated as visits."""
        if folder is not self.root:
            return True
        if (folder.path / "DICOMDIR").exists() or any(path.name.upper() == "DICOM" for path in below):
            return sum(not all(part.holds_no_scan for part in parts) for parts in below.values()) == 1
        are_named = all(may_name_a_visit(path.name) for path in below)
        return bool(below) and are_named and are_dated_visits(self.parts_under(folder), len(below))

    def add_study(self, folder: Folder, parts: Sequence[Part]) -> None:
        self.found.skipped += [(part.path, NO_SCANS) for part in parts if part.holds_no_scan]
        parts = [part for part in parts if not part.holds_no_scan]
        owners = {owner_in(part.path.name) if part.is_archive else "" for part in parts}
        is_named = len(owners) == 1 and "" not in owners and folder is self.root
        self.add_visit(identity_named(*owners) if is_named else self.identity(folder.path), folder, parts)

    def add_person(self, folder: Folder, parts: Sequence[Part], is_whole_folder: bool = True) -> bool:
        """Add the folder as one person's visits, unless it holds several people's."""
        named = [part for part in parts if has_own_name(part)]
        is_within = all(may_be_of_its_folder(part.path) for part in named)
        if len(named) == len(parts) and is_within and are_dated_visits(parts, len(parts)):
            named = []
        parts = [part for part in parts if part not in named]
        if not parts:
            return False
        exams = [] if len(parts) == 1 and parts[0].is_archive else exams_among(parts)
        identity = self.identity(folder.path)
        may_split = len(exams) > 1 and not tells_its_visit(folder.path.name)
        if may_split and identity.visit is None and self.are_visits(folder, exams):
            for number, exam in enumerate(exams, 1):
                source = source_of(Identity(identity.subject_id, number), exam.paths)
                self.found.sources.append(replace(source, is_numbered_by_date=True))
            self.visit_folders |= {folder.path} if is_whole_folder else set()
        elif may_split and len(parts) > 1:
            return False
        else:
            self.add_visit(identity, folder if is_whole_folder else None, parts)
        if exams and len(parts) > 1:
            used = {part for exam in exams for part in exam.parts}
            self.found.skipped += [(part.path, NO_CINE) for part in parts if part not in used]
        copies = [part for part in named if not looks_like_an_id(part.path.stem) and is_copy_of(part, exams)]
        self.found.skipped += [(part.path, A_COPY) for part in copies]
        self.add_archives([part for part in named if part not in copies], beside_a_visit=True)
        return True

    def are_visits(self, folder: Folder, exams: Sequence[Exam]) -> bool:
        tops = [exam.paths[0].relative_to(folder.path).parts[:1] for exam in exams]
        are_named = all(top and may_name_a_visit(top[0]) for top in tops)
        return are_one_persons([exam.seen[0] for exam in exams], are_named)

    def add_visit(self, identity: Identity, folder: Folder | None, parts: Sequence[Part]) -> None:
        if folder:
            self.visit_folders.add(folder.path)
        if folder and not any(part.is_archive for part in parts):
            self.found.sources.append(Source(*identity, "folder", (folder.path,)))
        else:
            self.found.sources.append(source_of(identity, [part.path for part in parts]))

    def add_archives(self, archives: Sequence[Part], beside_a_visit: bool) -> None:
        """Each is a visit, but for those such as `007_sax.zip` and `007_lax.zip` that prove to be one study."""
        by_owner = defaultdict(list)
        for part in archives:
            may_be_other = names_a_viewer(part.path.name) or (beside_a_visit and len(archives) <= MOST_PARTS)
            if may_be_other and part.holds_no_scan:
                self.found.skipped.append((part.path, NO_SCANS))
            else:
                by_owner[owner_in(part.path.name)].append(part)
        for owner, parts in by_owner.items():
            if owner and len(parts) > 1 and make_one_study([[part] for part in parts]):
                self.found.sources.append(source_of(identity_named(owner), [part.path for part in parts]))
            else:
                self.found.sources += [Source(*self.identity(p.path), "archive", (p.path,)) for p in parts]

    def identity(self, path: Path) -> Identity:
        return identity_at(path, self.root.path)


def source_of(identity: Identity, paths: Sequence[Path]) -> Source:
    are_archives = all(is_archive(path.name) for path in paths)
    return Source(*identity, "archive" if are_archives else "loose files", tuple(paths))
