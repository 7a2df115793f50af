"""Settling which visit is which, where several inputs bear one name or are copies of each other."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohort.kernels.values import VisitError
from cohort.storage.identity import Identity, without_copy_mark
from cohort.storage.inputs.copies import A_COPY, are_copies, without_copies
from cohort.storage.inputs.exams import MOST_VISITS, are_one_persons
from cohort.storage.inputs.glimpses import Glimpse, glimpses, starts_of
from cohort.storage.inputs.members import archive_members
from cohort.storage.inputs.names import identity_named, is_generic, natural_order, session_of, visit_number
from cohort.storage.inputs.sources import CONTESTED, Found, Source

MOST_COPIES = 3  # `scan (1)` to `scan (900)` are people, and comparing every pair would take hours.


def first_glimpse(source: Source) -> Glimpse | None:
    if not source.is_dicom or not source.paths:
        return None
    try:
        members = (
            archive_members(source.paths[0]) if source.layout == "archive" else starts_of(source.files())
        )
        return next(glimpses(members), None)
    except OSError, VisitError:
        return None


def is_second_download(source: Source, original: Source) -> bool:
    """The same files; or an export made again, whose names and logs may differ, but not its first image."""
    if (
        source.paths
        and len(source.paths) == len(original.paths)
        and all(map(are_copies, source.paths, original.paths, strict=True))
    ):
        return True
    own, theirs = first_glimpse(source), first_glimpse(original)
    return bool(own and theirs and own.study and replace(own, name=theirs.name) == theirs)


def drop_marked_copies(found: Found) -> None:
    """`scan (1).zip` beside `scan.zip` is a copy only if its contents say so: it may be another person's."""
    marked = [source for source in found.sources if without_copy_mark(source.subject_id) != source.subject_id]
    if not marked:
        return
    by_plain_name = defaultdict(list)
    for source in sorted(found.sources, key=lambda source: len(source.name)):
        by_plain_name[without_copy_mark(source.subject_id), source.visit].append(source)
    copies = set()
    for source in marked:
        alike = by_plain_name[without_copy_mark(source.subject_id), source.visit]
        earlier = alike[: min(alike.index(source), MOST_COPIES)]
        if any(is_second_download(source, original) for original in earlier):
            copies.add(source)
            found.skipped.append((source.first_path, A_COPY))
    found.sources = [source for source in found.sources if source not in copies]


def name_giver(source: Source) -> Path:
    """The file or folder after which the visit is called."""
    path = source.first_path
    is_folder = source.layout == "nifti" and identity_named(path.parent.name).subject_id == source.subject_id
    return path.parent if is_folder else path


def told_apart(rivals: Sequence[Source], visits_in: Counter[Path]) -> list[Identity] | None:
    """Identities for inputs of one name, where their folders or headers show that they are different visits."""
    subject_id, folders = rivals[0].subject_id, [name_giver(rival).parent for rival in rivals]
    if any(rival.visit is not None for rival in rivals):
        return None
    sessions = [label for rival in rivals if not rival.is_dicom and (label := session_of(rival.first_path))]
    if len(set(sessions)) == len(rivals):
        return [
            Identity(subject_id, 1 + sorted(sessions, key=natural_order).index(label)) for label in sessions
        ]
    if len(set(folders)) < len(rivals):
        return None
    numbers = [visit_number(folder.name) for folder in folders]
    if None not in numbers:
        return [Identity(subject_id, number) for number in numbers]

    # One file in each of several folders, such as `007/heart_export.zip`, goes by its folder.
    are_lone_files = all(visits_in[folder] == 1 for folder in folders) and all(
        rival.layout in ("archive", "nifti") and name_giver(rival) == rival.first_path for rival in rivals
    )
    by_folder = [identity_named(f.name if are_lone_files else f"{f.name}_{subject_id}") for f in folders]
    is_a_word = not any(character.isdigit() for character in subject_id)
    if len(rivals) > MOST_VISITS:
        return by_folder

    seen = [glimpse for glimpse in map(first_glimpse, rivals) if glimpse]
    if len(seen) == len(rivals) and are_one_persons(seen):
        dates = sorted(glimpse.date for glimpse in seen)
        has_own_folder = are_lone_files and is_a_word and len({folder.parent for folder in folders}) == 1
        person = identity_named(folders[0].parent.name).subject_id if has_own_folder else subject_id
        return [Identity(person, 1 + dates.index(glimpse.date)) for glimpse in seen]
    if len(seen) < 2:
        return by_folder if are_lone_files and is_a_word and (seen or not rivals[0].is_dicom) else None
    are_people = len({glimpse.patient_id for glimpse in seen}) == len(seen)
    are_studies = len({glimpse.study for glimpse in seen}) == len(seen)
    return by_folder if are_people or (are_studies and are_lone_files) else None


def by_name(sources: Sequence[Source]) -> list[list[Source]]:
    claims = defaultdict(list)
    for source in sources:
        claims[source.name].append(source)
    return [some if len(some) == 1 else list(dict.fromkeys(some)) for some in claims.values()]


def contested(rivals: Sequence[Source]) -> Source:
    detail = " and ".join(rival.location for rival in rivals) + "; remove or rename all but one"
    return replace(rivals[0], fault=(CONTESTED, detail))


def settle(found: Found) -> None:
    """Leave one source for each name. Rivals that can't be told apart become one that fails, naming them all."""
    drop_marked_copies(found)
    claims = by_name(found.sources)
    if any(len(rivals) > 1 for rivals in claims):
        visits_in = Counter(name_giver(source).parent for source in found.sources)
        claims = by_name([source for rivals in claims for source in resolved(rivals, visits_in, found)])
    found.sources = [rivals[0] if len(rivals) == 1 else contested(rivals) for rivals in claims]


def are_of_one_place(rivals: Sequence[Source]) -> bool:
    """A NIfTI visit's views may have a folder of their own: one that tells the visit, or beside the stack's."""
    return rivals[0].visit is not None or len({rival.first_path.parent.parent for rival in rivals}) == 1


def are_slices_of_one_stack(rivals: Sequence[Source]) -> bool:
    """NIfTI files in a folder for each series, such as `007/sax_5/cine.nii.gz`."""
    folders = [rival.first_path.parent for rival in rivals]
    if any(rival.layout != "nifti" for rival in rivals) or len({folder.parent for folder in folders}) > 1:
        return False
    from cohort.storage.inputs.nifti_outlines import are_slices, outline_of  # Loads nibabel.

    outlines = [outline_of(path) for rival in rivals for path in rival.paths]
    are_series = all(is_generic(folder.name) for folder in folders)
    return are_series and not any(outline.is_whole for outline in outlines) and are_slices(outlines)


def resolved(rivals: list[Source], visits_in: Counter[Path], found: Found) -> list[Source]:
    if len(rivals) == 1:
        return rivals
    stacks = [rival for rival in rivals if rival.paths]
    is_stack_with_views = len(stacks) == 1 and all(rival.layout == "nifti" for rival in rivals)
    if (is_stack_with_views and are_of_one_place(rivals)) or are_slices_of_one_stack(rivals):
        paths = tuple(path for stack in stacks for path in stack.paths)
        views = tuple(path for rival in rivals for path in rival.long_axes)
        return [replace(stacks[0], paths=paths, long_axes=views)]
    names = {name_giver(rival).name for rival in rivals}
    if rivals[0].visit is not None and len(names) == len(rivals) and all(len(r.paths) == 1 for r in rivals):
        kept = without_copies([rival.paths[0] for rival in rivals], found)
        return [rival for rival in rivals if rival.paths[0] in kept]
    identities = told_apart(rivals, visits_in)
    if identities is None:
        return rivals
    return [
        replace(
            rival,
            subject_id=subject_id,
            visit=visit,
            is_numbered_by_date=visit not in (None, visit_number(name_giver(rival).parent.name)),
        )
        for rival, (subject_id, visit) in zip(rivals, identities, strict=True)
    ]
