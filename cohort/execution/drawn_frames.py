"""Deciding which frames of a cine a reviewer's mask files stand for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.storage.inputs.mask_files import OUR_NUMBERS, read_mask_file

Phase = Literal["ed", "es"]
Phases = dict[Phase, int]
PHASES: tuple[Phase, ...] = ("ed", "es")
FRAME_AXIS = 1
UNCLEAR = "masks lack frames"


@dataclass(frozen=True)
class Shown:
    """What the reviewer started from: the visit's stored masks, if it has any, and its ED and ES frames."""

    masks: Array | None
    phases: Phases


def drawn_frames(masks: Array) -> list[int]:
    return [int(frame) for frame in np.flatnonzero(masks.any(axis=(0, 2, 3)))]


def phase_in_name(path: Path) -> Phase | None:
    words = re.findall(r"[a-z]+", path.name.lower())
    named = [phase for phase in PHASES if phase in words]
    return named[0] if len(named) == 1 else None


def edited_from(volume: Array, shown: Shown) -> int | None:
    """The frame whose slices an edited (slice, row, column) still has, pixel for pixel."""
    if shown.masks is None:
        return None
    is_same = (shown.masks == volume[:, None]).all(axis=(2, 3))
    kept_slices = is_same[volume.any(axis=(1, 2))].sum(axis=0)
    best = np.flatnonzero(kept_slices == kept_slices.max()).tolist() if kept_slices.any() else []
    if len(best) > 1:
        best = [frame for frame in best if frame in shown.phases.values()]
    return int(best[0]) if len(best) == 1 else None


def frame_of(volume: Array, phase: Phase | None, asked: Phases, shown: Shown) -> int | None:
    if phase in asked:
        return asked[phase]
    frame = edited_from(volume, shown)
    return shown.phases.get(phase) if frame is None and phase else frame


def read_drawn(
    paths: Sequence[Path], cine: Cine, asked: Phases, shown: Shown, numbers: tuple[int, ...] = OUR_NUMBERS
) -> Array:
    """Masks shaped like the cine, from all its frames, from ED and ES, or from one frame.

    `asked` are the frames that the reviewer has named as ED or ES.
    """
    given = np.concatenate([read_mask_file(path, cine, numbers) for path in paths], FRAME_AXIS)
    frames, named = cine.pixels.shape[FRAME_AXIS], " and ".join(map(str, paths))
    volumes = list(np.moveaxis(given, FRAME_AXIS, 0))
    if len(volumes) == frames and len(paths) == 1:
        return given
    if len(volumes) > len(PHASES):
        raise VisitError(UNCLEAR, f"{named} has {len(volumes)} frames: give all {frames}, or ED and ES")
    phases: Sequence[Phase | None] = PHASES
    if len(volumes) == 1:
        phases = [phase_in_name(paths[0]) or (next(iter(asked)) if len(asked) == 1 else None)]
    volumes.sort(key=lambda volume: -np.count_nonzero(volume == Label.LV))  # The larger LV is ED's.
    masks = np.zeros(cine.pixels.shape, np.uint8)
    for volume, phase in zip(volumes, phases, strict=True):
        frame = frame_of(volume, phase, asked, shown)
        if frame is None or masks[:, frame].any():
            raise VisitError(UNCLEAR, f"can't tell which frame {named} is of: give --ed-frame or --es-frame")
        masks[:, frame] = volume
    return masks


def joined_with(earlier: Array | None, masks: Array) -> Array:
    """A single drawn frame joins the frames corrected earlier. More than one replace them."""
    drawn = drawn_frames(masks)
    if earlier is None or len(drawn) > 1:
        return masks
    joined = earlier.copy()
    joined[:, drawn] = masks[:, drawn]
    return joined


def phases_to_hold(masks: Array, shown: Shown) -> Phases:
    """ED or ES, where the reviewer edited it and left most frames as they were.

    Else a neighbouring frame, which still has the fault, could take its place and undo the correction.
    """
    drawn = drawn_frames(masks)
    if shown.masks is None or len(drawn) <= len(PHASES):
        return {}
    edited = [frame for frame in drawn if not np.array_equal(masks[:, frame], shown.masks[:, frame])]
    if len(edited) > max(len(PHASES), len(drawn) / 2):
        return {}
    return {phase: frame for phase, frame in shown.phases.items() if frame in edited}
