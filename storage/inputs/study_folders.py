"""Telling a folder of DICOM studies from one study with a folder for each series."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pydicom

from cohort.storage.dicom.datasets import looks_like_dicom
from cohort.storage.inputs.size_limits import LEAST_SLICES
from cohort.storage.inputs.sources import files_under

SAMPLES = 12
MOST_LOCALISERS = 40


@dataclass(frozen=True)
class Glimpse:
    study: str
    series: str
    orientation: str
    position: str
    is_multi_frame: bool
    is_gated: bool


def dicom_files(folder: Path, recurse: bool = True) -> Iterator[Path]:
    for path in files_under(folder, recurse):
        with path.open("rb") as file:
            if looks_like_dicom(path.name, file.read(132)):
                yield path


def glimpses(files: Sequence[Path]) -> Iterator[Glimpse]:
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "ImageOrientationPatient", "ImagePositionPatient")
    for path in files:
        # A damaged file says nothing here; reading the visit will report it.
        with suppress(Exception), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            study, series, orientation, position = (str(header.get(keyword) or "") for keyword in keywords)
            frames = header.get("NumberOfFrames") or 1
            glimpse = Glimpse(
                study,
                series,
                orientation,
                position,
                frames > 60,
                (header.get("CardiacNumberOfImages") or 0) > 1,
            )
            if study:
                yield glimpse


def holds_stack(files: Sequence[Path]) -> bool:
    """Enough parallel planes of a cine among some samples, or a file with more frames than one slice has."""
    seen = list(glimpses(files[:: max(1, len(files) // SAMPLES)]))
    places = {(g.orientation, g.position) for g in seen if g.is_gated or len(files) > MOST_LOCALISERS}
    planes = Counter(orientation for orientation, _ in places)
    return max(planes.values(), default=0) >= LEAST_SLICES or any(g.is_multi_frame for g in seen)


def are_one_study(parts: Sequence[tuple[Path, bool]]) -> bool:
    """Whether these (folder, with its subfolders) parts only make a study together.

    Copies of one study share its UID too, so at most one part may hold a whole stack.
    """
    studies, stacks = set(), 0
    try:
        for folder, recurse in parts:
            studies |= {glimpse.study for glimpse in glimpses(list(islice(dicom_files(folder, recurse), 2)))}
            if len(studies) > 1:
                return False
        for folder, recurse in parts:
            if (stacks := stacks + holds_stack(list(dicom_files(folder, recurse)))) > 1:
                return False
    except OSError:
        return False  # Reading that part will meet the same fault, and give it a row.
    return len(studies) == 1
