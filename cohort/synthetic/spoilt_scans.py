"""Which kinds of spoilt scan there are. After any of them, a visit must be right or not be `ok`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cohort.kernels.values import Cine
from cohort.synthetic.spoilers import images, mishaps, places, timing
from cohort.synthetic.spoilers.original import Original, Spoiler

# A result is wrong if it is further than this from the sound scan's.
RIGHT_WITHIN_SHARE, RIGHT_WITHIN_EF_POINTS = 0.1, 5.0
SIZES = ("lv_edv_ml", "lv_mass_g", "rv_edv_ml")

TRAINING_SPOILERS: tuple[Spoiler, ...] = (
    images.noisy_slice,
    images.faint_slice,
    images.blurred_slice,
    images.dark_patch,
    images.ghosted_slice,
    images.noisy_stack,
    images.blurred_stack,
    images.ghosted_stack,
    images.strong_shading,
    images.dark_band,
    images.equalised,
    images.striped_slice,
    images.two_noisy_slices,
    images.spoilt_image,
    images.blank_slice,
    images.half_slice_dark,
    images.folded_contrast,
    places.slice_of_another_level,
    places.slice_twice,
    places.slice_left_out,
    places.slice_displaced,
    places.lv_outside_image,
    places.rv_outside_image,
    places.slices_exchanged,
    places.neighbours_exchanged,
    places.slices_interleaved,
    places.end_slice_moved,
    places.run_twice,
    places.slice_retaken,
    places.slice_mirrored,
    places.any_side_outside_image,
    places.side_blanked,
    timing.slice_out_of_time,
    timing.frozen_slice,
    timing.end_out_of_time,
    timing.rv_frozen,
    timing.no_motion,
    images.dim_patch,
    images.band_in_slice,
)
# Only for measuring. Nothing may be fitted to these, or they would no longer show how new faults fare.
UNSEEN_SPOILERS: tuple[Spoiler, ...] = (
    mishaps.speckled_slice,
    mishaps.noisy_end_slice,
    mishaps.undersampled_slice,
    mishaps.saturated_slice,
    mishaps.streaked_slice,
    mishaps.slice_turned,
    mishaps.slice_over_its_neighbour,
    mishaps.slice_moved,
    mishaps.half_reversed,
    mishaps.ungated_slice,
    mishaps.two_slices_out_of_time,
    mishaps.folded_over,
)
# These need a whole cine.
WHOLE_BEAT_SPOILERS: tuple[Spoiler, ...] = (
    timing.two_beats,
    timing.more_than_a_beat,
    timing.part_of_a_beat,
    timing.later_part_of_a_beat,
    timing.frames_lost,
    timing.frames_shuffled,
    timing.slice_a_little_late,
    timing.slice_backwards,
    timing.slice_at_another_rate,
)


def spoilt(spoiler: Spoiler, original: Original) -> Cine:
    """Where the count of slices or frames has changed, the headers say nothing of it."""
    cine, pixels = original.cine, spoiler(original).astype(np.float32)
    slices, frames = pixels.shape[:2]
    if slices != len(cine.pixels):
        cine = replace(cine, slice_mm=np.arange(slices) * cine.slice_spacing_mm)
    if frames != cine.pixels.shape[1]:
        cine = replace(cine, time_ms=None)
    return replace(cine, pixels=pixels)


def wrongness(indices: Mapping[str, Any], sound: Mapping[str, Any]) -> float:
    """The largest error, as a multiple of what is still right. An index that is missing counts as 0."""
    errors = [
        abs((indices[name] or 0) / sound[name] - 1) / RIGHT_WITHIN_SHARE for name in SIZES if sound[name]
    ]
    return float(
        max([*errors, abs((indices["lv_ef_pct"] or 0) - sound["lv_ef_pct"]) / RIGHT_WITHIN_EF_POINTS])
    )
