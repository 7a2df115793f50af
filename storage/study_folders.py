"""Telling a folder of DICOM studies from one study with a folder for each series."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pydicom

from cohort.storage.dicom_files import looks_like_dicom
from cohort.storage.sources import files_under

SAMPLES = 12


@dataclass(frozen=True)
class Glimpse:
    study: str
    series: str
    orientation: str
    position: str
    is_multi_frame: bool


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
            glimpse = Glimpse(study, series, orientation, position, frames > 60)
            if study:
                yield glimpse


def holds_stack(seen: Sequence[Glimpse]) -> bool:
    """Three parallel planes among the samples, or a file with more frames than one slice has."""
    planes = [orientation for orientation, _ in {(glimpse.orientation, glimpse.position) for glimpse in seen}]
    return any(planes.count(plane) >= 3 for plane in planes) or any(g.is_multi_frame for g in seen)


def are_one_study(parts: Sequence[tuple[Path, bool]]) -> bool:
    """Whether these (folder, with its subfolders) parts only make a study together.

    Copies of one study share its UID too, so at most one part may hold a whole stack.
    """
    studies = set()
    for folder, recurse in parts:
        studies |= {glimpse.study for glimpse in glimpses(list(islice(dicom_files(folder, recurse), 2)))}
        if len(studies) > 1:
            return False
    stacks = 0
    for folder, recurse in parts:
        files = list(dicom_files(folder, recurse))
        stacks += holds_stack(list(glimpses(files[:: max(1, len(files) // SAMPLES)])))
        if stacks > 1:
            return False
    return len(studies) == 1
