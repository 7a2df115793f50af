"""The JSON file that dcm2niix and BIDS keep beside a NIfTI file."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cohort.kernels.values import Array, VisitError
from cohort.storage.identity import without_ending
from cohort.storage.inputs import size_limits
from cohort.storage.inputs.keywords import Keywords

MOST_JSON_BYTES = 2**24
BIDS_KEYWORDS = {"ManufacturerModelName": "ManufacturersModelName", "TriggerTime": "TriggerDelayTime"}
DECIMAL = re.compile(r" *-?\d{1,12}(\.\d+)? *")
FRAME_TIMES = ("TriggerTime", "TriggerTimes", "VolumeTiming", "FrameTimesStart")


@dataclass(frozen=True)
class Sidecar(Keywords):
    values: dict[str, Any] = field(default_factory=dict)

    def get(self, keyword: str) -> Any:
        value = self.values.get(keyword, self.values.get(BIDS_KEYWORDS.get(keyword, keyword)))
        return tuple(value) if isinstance(value, list) else value

    def number(self, keyword: str, default: Any = 0.0) -> Any:
        """Scripts that copy DICOM's values into the JSON leave numbers as text."""
        value = self.get(keyword)
        if isinstance(value, str) and DECIMAL.fullmatch(value):
            return float(value)
        return super().number(keyword, default)

    @property
    def series_number(self) -> str:
        """As dcm2niix writes it in a file's name; -1 where there is none."""
        return f"{self.number('SeriesNumber', -1):g}"

    def frame_times_ms(self, frames: int) -> Array | None:
        """Where it lists a time for each frame."""
        for times in map(self.get, FRAME_TIMES):
            is_list = isinstance(times, tuple) and len(times) == frames > 1
            if (
                is_list
                and all(isinstance(time, int | float) for time in times)
                and (np.diff(times) > 0).all()
            ):
                return in_milliseconds(np.array(times, float))
        return None

    def gives_no_time_step(self, step_ms: float) -> bool:
        """dcm2niix writes the sequence's TR as the time step, which a cine's frames needn't follow."""
        is_tr = abs(self.number("RepetitionTime") * 1000 - step_ms) < 0.01
        return is_tr and self.text("ConversionSoftware").startswith("dcm2nii")


def in_milliseconds(times: Array) -> Array:
    """BIDS asks for seconds, but dcm2niix copies trigger times in milliseconds. No cine lasts under 3 ms."""
    return times * 1000 if times.max() * 1000 <= size_limits.BEAT_RANGE_MS[1] else times


def sidecar_path(nifti: Path) -> Path:
    return nifti.parent / f"{without_ending(nifti.name)}.json"


def read_sidecar(nifti: Path) -> Sidecar:
    """Empty where there is none."""
    path = sidecar_path(nifti)
    if not path.is_file():
        return Sidecar()
    size_limits.refuse_above(MOST_JSON_BYTES, path.stat().st_size, f"bytes in {path.name}")
    try:
        values = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise VisitError("unreadable JSON", f"{path.name}: {error}") from error
    return Sidecar(values if isinstance(values, dict) else {})


def readable_sidecar(nifti: Path) -> Sidecar:
    """For discovery: a damaged one says nothing here, and reading the visit will report it."""
    try:
        return read_sidecar(nifti)
    except VisitError, OSError:
        return Sidecar()
