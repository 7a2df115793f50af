"""Labelled subjects with the level of every slice, which is what the detector and the generator learn from.

Subjects with only the LV cavity drawn get their other structures from the segmenter. Their labels also end the
LV by a convention of their own, which is moved to the segmenter's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.completion.shortfall import ED
from cohort.kernels.geometry.heart import ENDS
from cohort.kernels.metrics.indices import slice_areas_mm2
from cohort.kernels.metrics.overlap import dice
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import Location, locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.synthetic.phantom import Phantom
from cohort.training.crossfit import Subject, whole_subjects
from cohort.training.training_run import TrainingRun

# Loose slices, in which the background counts as not drawn, don't say where the LV ends.
CAVITY_DRAWN = (Label.BACKGROUND, Label.LV)
AGREEING_DICE = 0.75
PHANTOM_SEEDS = range(1000, 1003)  # The demo's phantoms count from 0, so they stay unseen.
WIDEST_APEX_SHARE = 0.35  # Of the largest cavity. A stack that ends on a wider one was cut short.


@dataclass(frozen=True)
class Levelled:
    """`subject` has all three structures. levels_mm: (end, slice, phase), base first; NaN for an end cut short."""

    subject: Subject
    levels_mm: Array
    is_fully_drawn: bool


def levels_from_first_mm(cavity_mm2: Array, spacing_mm: float) -> Array:
    """(slice,) from the end that comes first. The outermost cavity is as full as it is wide, beside the next."""
    first = int(np.argmax(cavity_mm2 > 0))
    fullness = cavity_mm2[first] / max(cavity_mm2[first : first + 2].max(), 1)
    return np.asarray((np.arange(len(cavity_mm2)) - first + fullness) * spacing_mm)


def levels_mm(masks: Array, cine: Cine) -> Array:
    """(end, slice, phase) of base-first masks."""
    cavities_mm2, spacing_mm = slice_areas_mm2(masks, cine.pixel_mm)[..., Label.LV], cine.slice_spacing_mm
    from_base = [levels_from_first_mm(column, spacing_mm) for column in cavities_mm2.T]
    from_apex = [levels_from_first_mm(column[::-1], spacing_mm)[::-1] for column in cavities_mm2.T]
    levels = np.swapaxes([from_base, from_apex], 1, 2)
    if cavities_mm2[-1, ED] > WIDEST_APEX_SHARE * cavities_mm2[:, ED].max():
        levels[ENDS.index("apex")] = np.nan
    return levels


def locate_base_first(cine: Cine, locator: Runner) -> Location:
    """In a stack whose first slice is known to be basal."""
    location = locate(cine, locator)
    if location.base_first:
        return location
    return replace(location, orientation=location.orientation.with_slices_reversed())


def taught_masks(subject: Subject, locator: Runner, segmenter: Segmenter) -> Array | None:
    """The segmenter's masks, or None where its LV is unlike the labelled one."""
    try:
        masks = segment(subject.cine, locate_base_first(subject.cine, locator), segmenter).masks
    except VisitError:
        return None
    return masks if dice(masks == Label.LV, subject.masks == Label.LV) >= AGREEING_DICE else None


def is_fully_drawn(subject: Subject) -> bool:
    return all((subject.masks == label).any() for label in Label)


def with_taught_masks(subjects: Sequence[Subject], taught: Sequence[Array]) -> list[Levelled]:
    """Each level is the mean of the labels' and the segmenter's, once their usual difference is taken out."""
    labelled = [levels_mm(subject.masks, subject.cine) for subject in subjects]
    gaps_mm = np.array(
        [
            (levels_mm(masks, subject.cine) - own)[:, :1]
            for subject, masks, own in zip(subjects, taught, labelled, strict=True)
        ]
    )
    usual_gap_mm = np.nanmean(gaps_mm, 0) if subjects else 0.0
    levelled = []
    for subject, masks, own, gap_mm in zip(subjects, taught, labelled, gaps_mm, strict=True):
        spacing_mm = subject.cine.slice_spacing_mm
        disagreement_mm = np.clip(gap_mm - usual_gap_mm, -spacing_mm, spacing_mm)
        levels = own + usual_gap_mm + disagreement_mm / 2
        levelled.append(Levelled(replace(subject, masks=masks), levels, is_fully_drawn=False))
    return levelled


def phantom_subjects() -> list[Subject]:
    """So that the demo's hearts can be completed too."""
    phantoms = [kind(seed) for seed in PHANTOM_SEEDS for kind in (Phantom.random, Phantom.whole)]
    return [Subject(f"phantom{each.seed}", *each.image(frames=2), each.seed) for each in phantoms]


def levelled_subjects(training: TrainingRun) -> list[Levelled]:
    subjects = whole_subjects(training.stacks, CAVITY_DRAWN) + phantom_subjects()
    full = [
        Levelled(each, levels_mm(each.masks, each.cine), True) for each in subjects if is_fully_drawn(each)
    ]
    locator, segmenter = training.locator(), training.segmenter()
    pairs = [(each, taught_masks(each, locator, segmenter)) for each in subjects if not is_fully_drawn(each)]
    partial = [each for each, masks in pairs if masks is not None]
    return full + with_taught_masks(partial, [masks for _, masks in pairs if masks is not None])


def names_of(subjects: Sequence[Levelled]) -> tuple[str, ...]:
    return tuple(sorted({each.subject.name for each in subjects}))
