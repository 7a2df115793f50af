"""Labelled subjects with the level of every slice, which is what the detector and the generator learn from.

Labels end the LV at a whole slice, and each data set by a convention of its own. So the level at the base is
measured from the mitral plane that the segmenter finds in the whole stack. Subjects with only the LV cavity
drawn get their masks from the segmenter too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.completion.shortfall import ED
from cohort.kernels.metrics.indices import slice_areas_mm2
from cohort.kernels.metrics.overlap import dice
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import Location, locate
from cohort.kernels.segmentation.outputs import MITRAL
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.synthetic.phantom import Phantom
from cohort.training.crossfit import Subject, whole_subjects
from cohort.training.training_run import TrainingRun

# Loose slices, in which the background counts as not drawn, don't say where the LV ends.
CAVITY_DRAWN = (Label.BACKGROUND, Label.LV)
AGREEING_DICE = 0.75
PHANTOM_SEEDS = range(1000, 1015)  # The demo's phantoms count from 0, so they stay unseen.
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


def levels_mm(subject: Subject, mitral_mm: Array) -> Array:
    """(end, slice, phase), given the (phase,) depth of the mitral plane."""
    cine, spacing_mm = subject.cine, subject.cine.slice_spacing_mm
    cavities_mm2 = slice_areas_mm2(subject.masks, cine.pixel_mm)[..., Label.LV]
    top_mm = mitral_mm.clip(min=-spacing_mm / 2)  # The volumes count nothing above the first slice.
    from_base = cine.slice_mm[:, None] + spacing_mm / 2 - top_mm
    from_apex = np.transpose([levels_from_first_mm(each[::-1], spacing_mm)[::-1] for each in cavities_mm2.T])
    if mitral_mm[ED] < -spacing_mm:
        from_base[:] = np.nan
    if cavities_mm2[-1, ED] > WIDEST_APEX_SHARE * cavities_mm2[:, ED].max():
        from_apex[:] = np.nan
    return np.array([from_base, from_apex])


def locate_base_first(cine: Cine, locator: Runner) -> Location:
    """In a stack whose first slice is known to be basal."""
    location = locate(cine, locator)
    if location.base_first:
        return location
    return replace(location, orientation=location.orientation.with_slices_reversed())


def levelled(subject: Subject, locator: Runner, segmenter: Segmenter) -> Levelled | None:
    """None where the segmenter finds no heart, or a partly drawn subject's LV is unlike the one it finds."""
    try:
        found = segment(subject.cine, locate_base_first(subject.cine, locator), segmenter)
    except VisitError:
        return None
    mitral_mm, is_cavity = found.planes.depth_mm[:, MITRAL], subject.masks == Label.LV
    if all((subject.masks == label).any() for label in Label):
        first_mm = subject.cine.slice_mm[is_cavity.any((2, 3)).argmax(0)]
        mitral_mm = mitral_mm.clip(first_mm - subject.cine.slice_spacing_mm, first_mm)
        return Levelled(subject, levels_mm(subject, mitral_mm), is_fully_drawn=True)
    if dice(found.masks == Label.LV, is_cavity) < AGREEING_DICE:
        return None
    taught = replace(subject, masks=found.masks)
    return Levelled(taught, levels_mm(taught, mitral_mm), is_fully_drawn=False)


def phantom_subjects() -> list[Subject]:
    """So that the demo's hearts can be completed too."""
    phantoms = [kind(seed) for seed in PHANTOM_SEEDS for kind in (Phantom.random, Phantom.whole)]
    return [Subject(f"phantom{each.seed}", *each.image(frames=2), each.seed) for each in phantoms]


def levelled_subjects(training: TrainingRun) -> list[Levelled]:
    subjects = whole_subjects(training.stacks, CAVITY_DRAWN) + phantom_subjects()
    locator, segmenter = training.locator(), training.segmenter()
    return [each for subject in subjects if (each := levelled(subject, locator, segmenter))]


def names_of(subjects: Sequence[Levelled]) -> tuple[str, ...]:
    return tuple(sorted({each.subject.name for each in subjects}))
