"""Finding the visits among one folder's NIfTI files: by their names, or else by their headers."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cohort.storage.identity import Identity, identity_of, without_copy_mark, without_ending
from cohort.storage.inputs.copies import A_COPY, are_copies
from cohort.storage.inputs.names import (
    STUDY_TIME,
    WORD_IN_NAME,
    identity_at,
    identity_named,
    lead_of,
    looks_like_an_id,
    natural_order,
    owner_in,
    session_of,
    visit_number,
)
from cohort.storage.inputs.sidecars import readable_sidecar
from cohort.storage.inputs.sources import Found, Source

SHORT_AXIS = re.compile(r"(?:.+[-_. ])?sa", re.I)
VIEW_WORD = r"lax|[hv]la|long_?axis|[234]ch?|la$|la[-_. ](?:cine|ed|es)"  # `LA_007` may be a person.
LONG_AXIS = re.compile(rf"(?:^|[-_. ])(?:{VIEW_WORD})(?:$|[-_. ])", re.I)
ACDC_FILE = re.compile(r"(?P<patient>.+)_(?:(?P<cine>4d)|frame\d+)")
ONE_PART = re.compile(r"(?<![a-z\d])(?:slice|sl|sax?[-_]?b?|frame|phase)[-_ ]?\d{1,2}(?:$|[-_. ])", re.I)
BIDS_FILE = re.compile(r"(?P<subject>sub-[a-zA-Z0-9]+)(?:_(?P<session>ses-[a-zA-Z0-9]+))?(?=_|$)")
MASK_WORD = r"gt|d?seg|segmentations?|masks?|labels?|roi|pred|prediction"
MASK = re.compile(rf"^(?:{MASK_WORD})(?:$|[-_. ])|[-_. ](?:{MASK_WORD})$", re.I)
MASK_FOLDER = re.compile(rf"(?:{MASK_WORD})s?(?:Tr|Ts)?", re.I)  # nnU-Net's are `labelsTr` and `labelsTs`.
NOT_MAGNITUDE = re.compile(r"_(?:ph|phase|real|imaginary)$|_part-(?:phase|real|imag)_", re.I)

A_MASK, NO_CINE = "a NIfTI mask", "a NIfTI file that isn't a visit's cine"


@dataclass
class Cines:
    """One visit's files. `owner` is what their names share, and is empty where they tell no person."""

    owner: str
    short_axis: list[Path]
    long_axes: list[Path] = field(default_factory=list)
    goes_by_folder: bool = False


def stem_of(path: Path) -> str:
    return without_ending(path.name)


def description_of(path: Path) -> str:
    """The part of a file's name that isn't its folder's."""
    return re.sub(rf"^{re.escape(path.parent.name)}(?=[-_. ]|$)", "", stem_of(path))


def owner_of(path: Path) -> str:
    if match := BIDS_FILE.match(path.name.partition(".")[0]):
        return match[0]
    stem, description = stem_of(path), description_of(path)
    if description != stem and not owner_in(description):
        return path.parent.name
    return owner_in(stem) or (stem[: -len("_sa")] if re.search(r"\d[-_. ]sa$", stem, re.I) else "")


def without_last_number(path: Path) -> str:
    return re.sub(r"(?:[-_. ][tz]?)?\d+$", "", stem_of(path))


def leading_id(path: Path) -> str:
    return lead if looks_like_an_id(lead := lead_of(path.name)) else ""


def is_one_part(path: Path) -> bool:
    """Whether what seems to be the person is a slice or a frame, as in `slice3_4d` or `slice3_frame01`."""
    return ONE_PART.search(description_of(path).rpartition("_")[0]) is not None


def grouped(paths: Sequence[Path], key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups


def known_by_name(files: Sequence[Path]) -> list[Cines]:
    """The layouts of ukbb_cardiac and ACDC, whose files needn't be opened."""
    if plain := [file for file in files if stem_of(file).lower() == "sa"]:
        return [Cines("", plain[-1:])]
    files = [file for file in files if not is_one_part(file)]
    frames, cines = defaultdict(list), {}
    for file in sorted(files, key=natural_order):
        if (match := ACDC_FILE.fullmatch(stem_of(file))) and match["cine"]:
            cines[match["patient"]] = [file]
        elif match:
            frames[match["patient"]].append(file)
    visits = [Cines(patient, paths, goes_by_folder=True) for patient, paths in (frames | cines).items()]
    by_owner = grouped([file for file in files if SHORT_AXIS.fullmatch(stem_of(file))], owner_of)
    named = {owner: some[-1] for owner, some in by_owner.items() if len(set(map(stem_of, some))) == 1}
    return [visit for visit in visits if owner_in(visit.owner) not in named] + [
        Cines(owner, [file]) for owner, file in named.items()
    ]


def known_by_header(files: Sequence[Path], is_root: bool) -> list[Cines]:
    """Files are tried together by the person that they name, by all but their last number, by a leading ID, and all."""
    from cohort.storage.inputs.nifti_outlines import cines_among, outline_of  # Loads nibabel.

    outlines = {file: outline for file in files if (outline := outline_of(file)).is_plain}
    rest = list(outlines)
    visits: list[Cines] = []
    for key in (owner_of, without_last_number, leading_id, lambda _: ""):
        groups, rest = grouped(rest, key), []
        for owner, group in groups.items():
            cines = cines_among([outlines[file] for file in group])
            if len(cines) == 1:
                visits.append(Cines(owner, cines[0], goes_by_folder=key is not owner_of and not is_root))
            else:
                visits += [Cines(stem_of(paths[0]), paths) for paths in cines]
            taken = {path for paths in cines for path in paths}
            others = [file for file in group if file not in taken]
            if len(cines) == 1 and len(cines[0]) == 1:
                visits[-1].long_axes = [
                    file for file in others if outlines[file].crosses(outlines[cines[0][0]])
                ]
            rest += [file for file in others if not cines or not outlines[file].slices]
    # What is left gets a row that says why it can't be measured: cines of too few slices, and damaged files.
    lacking = [file for file in rest if outlines[file].frames != 1]
    for owner, group in grouped(lacking, owner_of).items():
        is_one = len(group) == 1 or (not visits and all(outlines[file].slices for file in group))
        visits += [Cines(owner, group)] if is_one and (owner or not visits) else []
        visits += [] if is_one else [Cines(stem_of(file), [file]) for file in group]
    return visits


def as_one_study(visits: list[Cines]) -> list[Cines]:
    """dcm2niix names files by protocol, so a study's other cines, such as `901_cine_LVOT_12`, look like people.

    They are one study where each name holds the series number of its JSON, and nothing tells them apart.
    """
    visit_of_series: dict[str, Cines] = {}
    leads, times = set[str](), set[str]()
    for visit in visits:
        for file in (*visit.short_axis, *visit.long_axes):
            number = readable_sidecar(file).series_number
            if (
                number not in WORD_IN_NAME.findall(stem_of(file))
                or visit_of_series.setdefault(number, visit) is not visit
            ):
                return visits
            leads |= {lead_of(file.name)} - {number, ""}
            times.update(STUDY_TIME.findall(file.name))
            if len(leads) > 1 or len(times) > 1:
                return visits
    stacks = [file for visit in visits for file in visit.short_axis]
    views = [file for visit in visits for file in visit.long_axes]
    return [Cines(next(filter(looks_like_an_id, leads), ""), stacks, views)]


def identity_for(visit: Cines, is_alone: bool, root: Path) -> Identity:
    """A folder of one visit names it, unless the files' names tell the person better."""
    first = (visit.short_axis or visit.long_axes)[0]
    folder, owner = first.parent, visit.owner
    by_folder = identity_at(folder, root)
    if (match := BIDS_FILE.fullmatch(owner)) and match["session"]:
        return Identity(match["subject"], visit_number(match["session"]))
    is_dated = folder != root and session_of(first) == folder.name and by_folder.visit is None
    if is_dated and looks_like_an_id(folder.parent.name):
        by_folder = identity_named(folder.parent.name)
    if not owner and folder == root and len(visit.short_axis) == 1 and re.search(r"\d{3}$", stem_of(first)):
        return identity_named(stem_of(first))  # Such as cine_9000001.nii.gz.
    if not owner:
        return by_folder
    if is_alone and identity_of(owner).visit is None:
        is_a_word = folder != root and owner != stem_of(first) and not re.search(r"\d", owner)
        if (
            visit.goes_by_folder
            or is_a_word
            or by_folder.subject_id == owner
            or folder.name.startswith(owner)
        ):
            return by_folder
    return identity_named(owner)


def is_mask(file: Path, root: Path) -> bool:
    is_among_masks = file.parent != root and MASK_FOLDER.fullmatch(file.parent.name) and stem_of(file) != "sa"
    return bool(is_among_masks or MASK.search(description_of(file)))


def second_copies(files: Sequence[Path]) -> set[Path]:
    """Such as `007_sa (1).nii.gz`, where it holds the same as `007_sa.nii.gz`."""
    by_stem = {stem_of(file): file for file in files}
    originals = {file: by_stem.get(without_copy_mark(file.name), file) for file in files}
    return {
        file
        for file, original in originals.items()
        if stem_of(original) != stem_of(file) and are_copies(file, original)
    }


def nifti_visits(files: Sequence[Path], root: Path) -> Found:
    """`files` are one folder's."""
    others = {file: A_MASK for file in files if is_mask(file, root)} | dict.fromkeys(
        second_copies(files), A_COPY
    )
    images = [file for file in files if file not in others and not NOT_MAGNITUDE.search(description_of(file))]
    views = grouped([file for file in images if LONG_AXIS.search(description_of(file))], owner_of)
    stacks = [file for file in images if not LONG_AXIS.search(description_of(file))]
    visits = known_by_name(stacks)
    owners = {owner_in(visit.owner) for visit in visits} | {visit.owner for visit in visits}
    if unknown := [] if "" in owners else [file for file in stacks if owner_of(file) not in owners]:
        visits += known_by_header(unknown, files[0].parent == root)
    for visit in visits:
        visit.long_axes += views.pop(visit.owner, [])
    if len(visits) == 1:
        visits[0].long_axes += views.pop("", [])
    visits += [Cines(owner, [], paths) for owner, paths in views.items() if owner or not visits]
    visits = as_one_study(visits) if len(visits) > 1 else visits
    used = {file for visit in visits for file in (*visit.short_axis, *visit.long_axes)}
    return Found(
        [
            Source(*identity_for(v, len(visits) == 1, root), "nifti", tuple(v.short_axis), tuple(v.long_axes))
            for v in visits
        ],
        [(file, others.get(file, NO_CINE)) for file in files if file not in used],
    )


def has_known_layout(source: Source) -> bool:
    """Whether it is called as ukbb_cardiac or ACDC would call it."""
    return any(
        stem_of(path).lower() == "sa" or ACDC_FILE.fullmatch(stem_of(path)) for path in source.paths[:1]
    )


def lone_file(path: Path) -> Source:
    """A NIfTI file that was given by itself."""
    stem = stem_of(path)
    if re.fullmatch(r"la_[234]ch", stem, re.I):
        return Source(*identity_named(path.parent.name), "nifti", (), (path,))
    name = (stem[: -len("_sa")] or path.parent.name) if SHORT_AXIS.fullmatch(stem) else stem
    return Source(*identity_named(name), "nifti", (path,))
