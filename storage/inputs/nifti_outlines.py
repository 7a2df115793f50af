"""Telling from NIfTI headers, without the pixels, which files make a short-axis cine."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohort.kernels.values import Array, VisitError
from cohort.storage.identity import without_ending
from cohort.storage.inputs.names import STUDY_TIME
from cohort.storage.inputs.nifti_files import grid_of, opened
from cohort.storage.inputs.sidecars import readable_sidecar
from cohort.storage.inputs.size_limits import LEAST_FRAMES, LEAST_SLICES

PARALLEL_COSINE, LONG_AXIS_COSINE = np.cos(np.radians(2)), np.cos(np.radians(60))
SAME_PLACE_MM = 0.1
BIDS_RUN = re.compile(r"_run-\d+")


@dataclass(frozen=True, eq=False)
class Outline:
    """A file that can't be read has no slices, and counts as a cine so that reading it will say why.

    study: what its name and JSON tell of the session that it is from.
    """

    path: Path
    slices: int
    frames: int
    affine: Array
    is_plain: bool = True
    is_named_by_series: bool = False
    study: tuple[str, ...] = ()

    @property
    def normal(self) -> Array:
        normal = np.cross(self.affine[:3, 0], self.affine[:3, 1])
        return np.asarray(normal / (np.linalg.norm(normal) or 1))

    @property
    def is_whole(self) -> bool:
        return self.slices >= LEAST_SLICES and self.frames >= LEAST_FRAMES

    def crosses(self, stack: Outline) -> bool:
        """Whether it is a cine of one slice along the stack's axis."""
        return self.slices == 1 < self.frames and abs(self.normal @ stack.normal) <= LONG_AXIS_COSINE


def outline_of(path: Path) -> Outline:
    sidecar = readable_sidecar(path)
    is_plain = sidecar.is_magnitude() and not sidecar.names_another_sequence()
    try:
        with opened(path) as image:
            grid = grid_of(image, path.name)
    except VisitError, OSError:
        return Outline(path, 0, 0, np.eye(4), is_plain)
    by_series = without_ending(path.name).endswith(f"_{sidecar.series_number}")
    study = (*STUDY_TIME.findall(path.name), *map(sidecar.text, ("PatientID", "StudyInstanceUID")))
    return Outline(path, *grid.shape[:2], grid.affine, is_plain, by_series, study)


def are_slices(files: Sequence[Outline]) -> bool:
    """Whether thin files lie parallel in enough places to be a stack, and hold more than one frame of each."""
    thin = [file for file in files if 0 < file.slices < LEAST_SLICES]
    for normal in {tuple(file.normal.round(3)): file.normal for file in thin}.values():
        parallel = [file for file in thin if abs(file.normal @ normal) >= PARALLEL_COSINE]
        depths_mm = [
            (f.affine @ [0, 0, index, 1])[:3] @ normal for f in parallel for index in range(f.slices)
        ]
        places = 1 + np.count_nonzero(np.diff(np.sort(depths_mm)) > SAME_PLACE_MM)
        if (
            places >= LEAST_SLICES
            and sum(file.slices * file.frames for file in parallel) >= LEAST_FRAMES * places
        ):
            return True
    return False


def frames_among(files: Sequence[Outline]) -> list[Outline]:
    """The volumes, if they are several and all on one grid."""
    volumes = [file for file in files if file.slices >= LEAST_SLICES and file.frames == 1]
    grids = [
        [
            other
            for other in volumes
            if other.slices == one.slices and np.allclose(other.affine, one.affine, atol=SAME_PLACE_MM)
        ]
        for one in volumes[:: max(1, len(volumes) // 3)]
    ]
    most = max(grids, key=len, default=[])
    return most if len(most) >= LEAST_FRAMES and 2 * len(most) > len(volumes) else []


def cines_among(files: Sequence[Outline]) -> list[list[Path]]:
    """The files of each short-axis cine. Sessions that each have their own are never mixed."""
    by_study = defaultdict(list)
    for file in files:
        by_study[file.study].append(file)
    if len(by_study) > 1:
        apart = [cine for own in by_study.values() for cine in cines_of_one_study(own)]
        if len(apart) > 1:
            return apart
    return cines_of_one_study(files)


def cines_of_one_study(files: Sequence[Outline]) -> list[list[Path]]:
    whole = [file for file in files if file.is_whole]
    are_runs = len({BIDS_RUN.sub("", file.path.name) for file in whole}) == 1
    if len(whole) > 1 and (are_runs or all(file.is_named_by_series for file in whole)):
        return [[file.path for file in whole]]  # Series of one study, among which the reader will choose.
    if whole:
        return [[file.path] for file in whole]
    if are_slices(files):
        return [[file.path for file in files if file.slices < LEAST_SLICES]]
    if frames := frames_among(files):
        return [[file.path for file in files if file in frames or not file.slices]]
    return []
