"""Segmenters for the training subjects that never saw them.

The shipped segmenter knows those subjects by heart. Models that judge its masks must learn from masks
with the faults that it makes on new patients, so each half of the subjects is segmented by a short
training on the other half.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cohort.kernels.networks.runtime import Runner, fastest_precision
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.values import Array, Cine, Label, LabelledStack
from cohort.storage.errors import UsageError
from cohort.training.recipes import FAST, FIRST
from cohort.training.targets import as_labelled, carried_past_valves
from cohort.training.training_run import TrainingRun

HALVES = 2
HALF_STEPS = 4000
LEAST_SUBJECTS = 10


@dataclass(frozen=True)
class Subject:
    """ED then ES, base first. Subjects with the same images share a `group`."""

    name: str
    cine: Cine
    masks: Array
    group: int


def whole_subjects(stacks: Sequence[LabelledStack], labels: Sequence[Label] = tuple(Label)) -> list[Subject]:
    """Those with these structures drawn all through the same slices, in two frames or more."""
    by_name = defaultdict(list)
    for stack in stacks:
        if stack.drawn[:, list(labels)].all():
            by_name[stack.subject].append(stack)
    subjects, groups = [], dict[int, int]()
    for name, frames in by_name.items():
        if len(frames) > 1 and len({stack.images.shape for stack in frames}) == 1:
            frames.sort(key=lambda stack: -np.count_nonzero(stack.masks == Label.LV))
            ed, es = frames[0], frames[-1]
            slice_mm = np.arange(len(ed.images)) * ed.slice_spacing_mm
            affine = np.diag([*ed.pixel_mm[::-1], ed.slice_spacing_mm, 1])
            cine = Cine(np.stack([ed.images, es.images], 1), ed.pixel_mm, slice_mm, affine)
            group = groups.setdefault(zlib.crc32(ed.images.tobytes()), len(groups))
            subjects.append(Subject(name, cine, np.stack([ed.masks, es.masks], 1), group))
    if len(subjects) < LEAST_SUBJECTS:
        raise UsageError(
            f"this model needs {LEAST_SUBJECTS} subjects labelled at ED and ES, not {len(subjects)}"
        )
    return subjects


def cross_fitted(
    training: TrainingRun, labels: Sequence[Label] = tuple(Label)
) -> list[tuple[Subject, Segmenter]]:
    """Each subject that has these structures drawn, with a segmenter that never saw it."""
    subjects, segmenters = whole_subjects(training.stacks, labels), []
    for half in range(HALVES):
        unseen = {subject.name for subject in subjects if subject.group % HALVES == half}
        stacks = [stack for stack in training.stacks if stack.subject not in unseen and stack.drawn.all()]
        targets = [carried_past_valves(as_labelled(stack)) for stack in stacks]
        recipe = replace(FAST, steps=HALF_STEPS, peak_rate=FIRST.peak_rate)
        trained = training.unet(f"half{half}", recipe, targets)
        network = Runner(trained.unet(), training.device, fastest_precision(training.device))
        segmenters.append(Segmenter(network, network))
    return [(subject, segmenters[subject.group % HALVES]) for subject in subjects]
