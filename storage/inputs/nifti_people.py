"""NIfTI visits that are called after a visit or a series, such as `007/v2/sa.nii.gz`, go by the person's folder.

Unlike DICOM, NIfTI has no header to tell that two scans are one person's, so names must.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohort.storage.inputs.exams import MOST_VISITS
from cohort.storage.inputs.names import (
    SEPARATORS,
    STUDY_TIME,
    identity_named,
    is_generic,
    lead_of,
    looks_like_an_id,
    may_name_a_visit,
    names_a_group,
    natural_order,
    owner_in,
    visit_number,
)
from cohort.storage.inputs.sources import Source

MOST_VISITS_WITHOUT_AN_ID = 3  # More than these, as `my_data/scan_1` to `my_data/scan_9`, are people.


def holder_of(source: Source, root: Path) -> Path | None:
    """The folder that may be the person's: the nearest above whatever the visit is called after."""
    for folder in source.first_path.parents:
        if folder == root or names_a_group(folder.name):
            break
        if not (folder.name == source.name or is_generic(folder.name) or visit_number(folder.name)):
            return folder
    return None


def visit_label(name: str, holder: Path) -> str | None:
    """The part of a name that tells a visit, such as `v2` or a date. None if the name may be a person's."""
    name = name.removeprefix(holder.name).lstrip(SEPARATORS)
    if (time := STUDY_TIME.search(name)) and not lead_of(name):
        return time[0]
    series, _, last = name.rpartition("_")
    for label in (name, owner_in(name), last if is_generic(series) else ""):
        # Words alone, such as `before` and `after`, wouldn't sort into their order.
        if visit_number(label) is not None or (may_name_a_visit(label) and re.search(r"\d", label)):
            return label
    return None


def as_visits(labels: dict[Source, str], subject_id: str) -> dict[Source, Source]:
    """By the numbers that their labels give, or else in the labels' order."""
    numbers = {source: visit_number(label) for source, label in labels.items()}
    is_by_order = None in numbers.values() and len(labels) > 1
    if is_by_order:
        in_order = sorted(labels, key=lambda source: (numbers[source] is None, natural_order(labels[source])))
        numbers = {source: number for number, source in enumerate(in_order, 1)}
    return {
        source: replace(source, subject_id=subject_id, visit=number, is_numbered_by_date=is_by_order)
        for source, number in numbers.items()
    }


def one_persons(sources: Sequence[Source], holder: Path) -> dict[Source, Source]:
    """New names for the visits under one folder; none, unless they are all that person's."""
    subject_id, visit = identity_named(holder.name)
    labels: dict[Source, str] = {}
    for source in sources:
        if source.visit is not None and (source.subject_id == subject_id or is_generic(source.subject_id)):
            labels[source] = f"visit{source.visit}"
        elif source.visit is None and (label := visit_label(source.subject_id, holder)):
            labels[source] = label
    has_an_id = looks_like_an_id(holder.name)
    if (
        len(labels) == len(sources) <= (MOST_VISITS if has_an_id else MOST_VISITS_WITHOUT_AN_ID)
        and visit is None
    ):
        return as_visits(labels, subject_id)
    if has_an_id and len(sources) <= MOST_VISITS_WITHOUT_AN_ID and all(is_generic(s.name) for s in sources):
        # Such as `007/cine_sax_5` and `007/cine_sax_9`. As rivals they fail, and don't count as two people.
        return {source: replace(source, subject_id=subject_id, visit=visit) for source in sources}
    return {}


def named_by_person(sources: Sequence[Source], root: Path) -> list[Source]:
    by_holder = defaultdict(list)
    for source in sources:
        if source.layout == "nifti" and (holder := holder_of(source, root)):
            by_holder[holder].append(source)
    renamed: dict[Source, Source] = {}
    for holder, own in by_holder.items():
        renamed |= one_persons(own, holder)
    return [renamed.get(source, source) for source in sources] if renamed else list(sources)
