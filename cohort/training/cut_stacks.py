"""Stacks cut short at one end and segmented as they then are, beside the same segmenter's view of the whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohort.kernels.completion.end_profile import reaches_past_ventricle
from cohort.kernels.completion.shortfall import ED, MOST_IMPUTED
from cohort.kernels.geometry.heart import ENDS, End, Heart
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.outputs import MITRAL
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Label
from cohort.storage.inputs.size_limits import LEAST_SLICES
from cohort.synthetic.cuts import cut
from cohort.training.slice_levels import Levelled, locate_base_first

MOST_RISE_MM = 1.0


@dataclass(frozen=True)
class CutStack:
    """`heart` and `whole` have that end first, and `heart` lacks the first `dropped` slices of `whole`."""

    end: End
    heart: Heart
    whole: Heart
    dropped: int


def valve_rises(whole: Heart) -> bool:
    """A mitral valve descends in systole. Where it seems not to, the uncut stack is no truth to learn from."""
    assert whole.valve_depths_mm is not None
    at_ed_mm, at_es_mm = whole.valve_depths_mm[whole.phases, MITRAL]
    return bool(at_ed_mm - at_es_mm > MOST_RISE_MM)


def cut_stacks(each: Levelled, locator: Runner, segmenter: Segmenter) -> Iterator[CutStack]:
    """All with an open end, from one that lacks nothing to one that lacks more than can be imputed."""
    cine = each.subject.cine
    location, slices = locate_base_first(cine, locator), len(cine.pixels)
    whole = segment(cine, location, segmenter).heart
    for end in ENDS:
        if np.isnan(each.levels_mm[ENDS.index(end)]).any():  # It was cut short already.
            continue
        if end == "base" and valve_rises(whole):
            continue
        outward = whole.from_end(end)
        past_ventricle = int(np.argmax(outward.areas_mm2[:, whole.phases[ED], Label.LV] > 0))
        for dropped in range(
            past_ventricle, min(past_ventricle + MOST_IMPUTED + 1, slices - LEAST_SLICES) + 1
        ):
            kept = slice(dropped, slices) if end == "base" else slice(0, slices - dropped)
            heart = (segment(cut(cine, kept), location, segmenter).heart if dropped else whole).from_end(end)
            if not reaches_past_ventricle(heart):
                yield CutStack(end, heart, outward, dropped)
