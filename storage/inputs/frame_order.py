"""Doubts about the order of a stack's pictures, where no trigger times vouch for it and only the pixels can tell."""

import numpy as np

from cohort.kernels.values import Array, Cine, Finding
from cohort.storage.inputs.size_limits import LEAST_FRAMES

COARSE_PIXELS = 8
MOST_FRAME_CHANGE = 1.3  # As a share of the change by slice. Real cines have 0.1, and ED with ES up to 0.8.
LEAST_FRAMES_TO_JUDGE = 12
SLICES_JUDGED = 5
# A jump is a step to the next frame that is long beside the way to the most alike frames, and beside the widest
# change in the beat. The first is 1.0 to 1.1 in real cines, and over 2 where frames were sorted as text.
JUMP_OVER_NEAREST, JUMP_OVER_WIDEST = 1.7, 0.6
MOST_JUMPS = 1  # A cine that stops short of the next beat jumps back to its start.


def changes_more_by_frame(cine: Cine) -> bool:
    """A frame should be more like the next than a slice is."""
    coarse = cine.pixels[:, :, ::COARSE_PIXELS, ::COARSE_PIXELS].astype(np.float32)
    by_slice, by_frame = (np.median(np.abs(np.diff(coarse, axis=axis)).mean((2, 3))) for axis in (0, 1))
    return bool(by_frame > MOST_FRAME_CHANGE * by_slice)


def jumps_in(frames: Array) -> int:
    """In one slice's (frame, row, column) pictures, going once round the beat."""
    count, rows, columns = len(frames), *(size // COARSE_PIXELS for size in frames.shape[1:])
    blocks = frames[:, : rows * COARSE_PIXELS, : columns * COARSE_PIXELS]
    blocks = blocks.reshape(count, rows, COARSE_PIXELS, columns, COARSE_PIXELS)
    coarse = blocks.mean((2, 4), dtype=np.float32).reshape(count, -1)
    apart = np.array([np.linalg.norm(coarse - frame, axis=1) for frame in coarse])
    following = np.roll(np.arange(count), -1)
    steps = apart[np.arange(count), following]
    second_nearest = np.sort(apart, axis=1)[:, 2]  # The frame itself comes first.
    is_long = steps > JUMP_OVER_NEAREST * np.maximum(second_nearest, second_nearest[following])
    return int(np.count_nonzero(is_long & (steps > JUMP_OVER_WIDEST * apart.max())))


def doubt_order(cine: Cine) -> list[Finding]:
    slices, frames, *matrix = cine.pixels.shape
    if min(slices, frames) <= LEAST_FRAMES or min(matrix) < COARSE_PIXELS:
        return []
    if changes_more_by_frame(cine):
        return [Finding("slices and frames mixed up", "the picture changes more by frame than by slice")]
    middle = cine.pixels[max(0, (slices - SLICES_JUDGED) // 2) :][:SLICES_JUDGED]
    if frames >= LEAST_FRAMES_TO_JUDGE and np.median([jumps_in(each) for each in middle]) > MOST_JUMPS:
        return [
            Finding("frames out of order", "the picture jumps between frames, as when 10 is sorted before 2")
        ]
    return []
