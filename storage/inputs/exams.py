"""Telling from DICOM headers which folders and archives make one visit, and which are one person's visits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cohort.storage.inputs.glimpses import SAMPLES, Glimpse, Part, holds_cine, holds_stack
from cohort.storage.inputs.names import is_generic
from cohort.storage.inputs.size_limits import MOST_FILES

MOST_PARTS = 400  # More series than this are no one person's.
MOST_VISITS = 12
FEW_SAMPLES = 3
PLACEHOLDER_ID = re.compile(r"(anon\D*|unknown|none|null|removed|patient|[0x\W_]*)", re.I)


@dataclass
class Exam:
    """One person's session in the scanner. `paths` are its parts, or single files where it shares a folder."""

    parts: list[Part] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    seen: list[Glimpse] = field(default_factory=list)
    file_count: int = 0

    def add_part(self, part: Part, seen: Sequence[Glimpse]) -> None:
        self.join(Exam([part], [part.path], list(seen), part.file_count))

    def join(self, other: Exam) -> None:
        self.parts += other.parts
        self.paths += other.paths
        self.seen += other.seen
        self.file_count += other.file_count

    @property
    def cine_places(self) -> set[tuple[str, str]]:
        return {(each.series, each.position) for each in self.seen if each.is_gated}

    @property
    def has_cine(self) -> bool:
        return holds_cine(self.seen, self.file_count)

    @property
    def has_stack(self) -> bool:
        return holds_stack(self.seen, self.file_count)


def make_one_study(units: Sequence[Sequence[Part]]) -> bool:
    """Whether these units, each an archive or a folder, only make a visit together.

    Copies of one study share its UID too, so no two units may hold a whole stack, or the same images.
    """
    if sum(map(len, units)) > MOST_PARTS:
        return False
    exams: list[Exam] = []
    together = Exam()
    for unit in units:
        exam = Exam()
        for part in unit:
            exam.add_part(part, part.samples())
        is_copy = not exam.cine_places.isdisjoint(together.cine_places)
        is_second_stack = exam.has_stack and any(earlier.has_stack for earlier in exams)
        exams.append(exam)
        together.join(exam)
        if is_copy or is_second_stack or len({(each.study, each.patient_id) for each in together.seen}) > 1:
            return False
    if any(stands_apart(other, whole) for whole in exams if whole.has_stack for other in exams):
        return False
    return sum(bool(exam.seen) for exam in exams) > 1 and bool(together.seen[0].study) and together.has_cine


def stands_apart(other: Exam, whole: Exam) -> bool:
    """Beside a whole stack, an archive with a name of its own may add other views, but no slices."""
    part = other.parts[0]
    if other is whole or not part.is_archive or is_generic(part.path.name) or part.holds_no_scan:
        return False
    orientations = {each.orientation for each in whole.seen}
    return part.is_unreadable or any(each.orientation in orientations for each in other.seen)


def is_copy_of(archive: Part, exams: Sequence[Exam]) -> bool:
    """Whether it holds images of one of the exams, and no more files than that."""
    own = Exam()
    own.add_part(archive, archive.samples() if exams else [])
    return any(own.cine_places & exam.cine_places and own.file_count <= exam.file_count for exam in exams)


def by_study(parts: Sequence[Part]) -> dict[tuple[str, str, str], Exam]:
    """By patient, date and study UID. Some anonymisers give each file a study UID, which then tells nothing."""
    exams: dict[tuple[str, str, str], Exam] = defaultdict(Exam)
    for part in parts:
        seen = part.samples(SAMPLES if len(parts) <= FEW_SAMPLES else FEW_SAMPLES)
        studies = {each.study for each in seen}
        is_mixed = len({each.date for each in seen}) > 1 and len({each.patient_id for each in seen}) == 1
        if is_mixed and len(studies) > 1 and not part.is_archive:
            for each in part.samples(MOST_FILES):
                exams[each.patient_id, each.date, ""].join(Exam([part], [part.path / each.name], [each], 1))
        elif seen:
            key = seen[0].patient_id, seen[0].date, seen[0].study if len(studies) == 1 else ""
            exams[key].add_part(part, seen)
    for exam in exams.values() if len(exams) > 1 else ():  # A few samples can't tell a stack.
        whole_parts = [part for part, path in zip(exam.parts, exam.paths, strict=True) if part.path == path]
        exam.seen += [each for part in whole_parts for each in part.samples()]
    return exams


def exams_among(parts: Sequence[Part]) -> list[Exam]:
    """The sessions that hold a cine, oldest first. Series without a stack join the stack of their day or study."""
    groups = by_study(parts)
    exams = {key: exam for key, exam in groups.items() if exam.has_stack}
    for (patient_id, date, study), group in groups.items():
        if (patient_id, date, study) not in exams:
            fitting = (
                key for key in exams if key[0] == patient_id and (key[1] == date or key[2] == study != "")
            )
            exam = exams.setdefault(next(fitting, (patient_id, date, study)), Exam())
            exam.join(group)
    with_cine = [exam for exam in exams.values() if exam.has_cine]
    return sorted(with_cine, key=lambda exam: (exam.seen[0].date, exam.seen[0].time))


def are_one_persons(visits: Sequence[Glimpse], are_named_as_visits: bool = False) -> bool:
    """Anonymisers may give everyone one ID. So two of three must hold: a real ID, other dates, visits' names."""
    if len({visit.person for visit in visits}) > 1 or len(visits) > MOST_VISITS:
        return False
    has_real_id = not PLACEHOLDER_ID.fullmatch(visits[0].patient_id)
    if has_real_id and are_named_as_visits:
        return True
    moments = {(visit.date, visit.time if are_named_as_visits else "") for visit in visits if visit.date}
    return len(moments) == len(visits) and (has_real_id or are_named_as_visits)
