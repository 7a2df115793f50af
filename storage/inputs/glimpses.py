"""Reading a few DICOM headers, to learn whose a folder or an archive is and whether it holds a whole stack."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from cohort.kernels.values import VisitError
from cohort.storage.dicom.magic import looks_like_dicom
from cohort.storage.inputs.archives import Member
from cohort.storage.inputs.members import archive_members, files_under
from cohort.storage.inputs.size_limits import LEAST_SLICES, MOST_FILES

SAMPLES = 12
HEADER_BYTES = 2**16
MOST_FRAMES_OF_A_SLICE = 60
MOST_LOCALISERS = 40
GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Glimpse:
    """Of the file called `name`. An enhanced file tells its plane too late, so its own UID is its `position`."""

    name: str
    patient_id: str
    birth_and_sex: str
    study: str
    date: str
    time: str
    series: str
    orientation: str
    position: str
    frames: int
    is_gated: bool

    @property
    def person(self) -> tuple[str, str]:
        return self.patient_id, self.birth_and_sex


def glimpses(members: Iterable[Member]) -> Iterator[Glimpse]:
    """A damaged file says nothing here; reading the visit will report it."""
    from cohort.storage.dicom.files import StudyFiles  # These load pydicom, which most listings don't need.
    from cohort.storage.dicom.headers import Converted, Header

    files = StudyFiles()
    converted: Converted = {}
    for name, data in members:
        if isinstance(data, str) or not looks_like_dicom(name, data):
            continue
        with warnings.catch_warnings(action="ignore"):
            header = Header(files.read_start(data[:HEADER_BYTES]), converted)
            frames = int(header.number("NumberOfFrames", 1))
            glimpse = Glimpse(
                name,
                patient_id=header.text("PatientID") or header.text("PatientName"),
                birth_and_sex=header.text("PatientBirthDate") + header.text("PatientSex"),
                study=header.text("StudyInstanceUID"),
                date=header.text("StudyDate"),
                time=header.text("StudyTime"),
                series=header.text("SeriesInstanceUID"),
                orientation=header.text("ImageOrientationPatient"),
                position=header.text("ImagePositionPatient") or header.text("SOPInstanceUID"),
                frames=frames,
                is_gated=header.number("CardiacNumberOfImages") > 1 or frames > 1,
            )
        if header.get("Rows") or glimpse.position:
            yield glimpse


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """The first, the last and others between. An even stride might meet the same slice each time."""
    if len(items) <= count:
        return list(items)
    between = (int(step * GOLDEN_RATIO % 1 * len(items)) for step in range(count - 1))
    return [items[index] for index in sorted({*between, len(items) - 1})]


def starts_of(files: Iterable[Path]) -> Iterator[Member]:
    for path in files:
        with path.open("rb") as file:
            yield path.name, file.read(HEADER_BYTES)


class Part:
    """An archive, or the loose files of one folder. Nothing is read until it is asked for."""

    def __init__(self, path: Path, is_archive: bool) -> None:
        self.path, self.is_archive = path, is_archive
        self.is_unreadable = False
        self.file_count = 0
        self.seen: dict[int, list[Glimpse]] = {}

    def pick[Item](self, files: Sequence[Item], count: int) -> list[Item]:
        self.file_count = len(files)
        return spread(files, count)

    def members(self, count: int) -> Iterator[Member]:
        if self.is_archive:
            return archive_members(self.path, pick=partial(self.pick, count=count))
        return starts_of(self.pick(list(files_under(self.path, recurse=False)), count))

    def samples(self, count: int = SAMPLES) -> list[Glimpse]:
        """Empty if it holds no DICOM, or can't be read."""
        if count not in self.seen:
            try:
                self.seen[count] = list(glimpses(self.members(count)))
                self.seen[count] = self.seen[count] or list(islice(glimpses(self.members(MOST_FILES)), count))
            except OSError, VisitError:  # Reading will meet the same fault, and report it.
                self.seen[count], self.is_unreadable = [], True
        return self.seen[count]

    @property
    def holds_no_scan(self) -> bool:
        """Such as a zipped viewer."""
        return self.is_archive and not self.samples() and not self.is_unreadable


def holds_cine(seen: Sequence[Glimpse], files: int) -> bool:
    return files > MOST_LOCALISERS or any(glimpse.is_gated for glimpse in seen)


def holds_stack(seen: Sequence[Glimpse], files: int) -> bool:
    """Enough parallel planes of a cine among samples of so many files; or more frames than one slice has."""
    places = {(each.orientation, each.position) for each in seen if each.is_gated or files > MOST_LOCALISERS}
    planes = Counter(orientation for orientation, _ in places)
    is_deep = any(each.frames > MOST_FRAMES_OF_A_SLICE for each in seen)
    return is_deep or max(planes.values(), default=0) >= LEAST_SLICES
