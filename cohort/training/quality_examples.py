"""Sound and failed segmentations for the quality model to learn from, as the folder's segmenter makes them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from tqdm import tqdm

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.geometry.heart import ENDS
from cohort.kernels.metrics.indices import indices_at
from cohort.kernels.networks.runtime import Runner, fastest_precision
from cohort.kernels.quality.contour_features import Features
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Array, Cine, Label, VisitError
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.damage import FAILURE_DICE, TRAINING_DAMAGE, mean_dice
from cohort.synthetic.rescans import rescans
from cohort.synthetic.spoilt_scans import TRAINING_SPOILERS, Original, spoilt, wrongness
from cohort.training.crossfit import Subject, whole_subjects
from cohort.training.training_run import TrainingRun

UNALTERED = "as scanned"
ROUNDS = 450
SPOILT_PER_ROUND = 2
NEARLY_WRONG = 0.7  # Of the error that makes a result wrong. A margin, so that the threshold has one too.


@dataclass(frozen=True)
class Example:
    subject: str
    kind: str
    features: Features
    is_sound: bool


@dataclass(frozen=True)
class Measured:
    found: Segmentation
    features: Features

    @property
    def indices(self) -> dict[str, float | None]:
        return indices_at(self.found.heart.volumes_ml[self.found.heart.phases])


@dataclass(frozen=True)
class Measurer:
    """The pipeline, as far as the forest's features. It raises VisitError where a visit would never reach them."""

    locator: Runner
    segmenter: Segmenter
    kit: ShapeKit

    def scan(self, cine: Cine) -> Measured:
        return self.segmentation(segment(cine, locate(cine, self.locator), self.segmenter))

    def segmentation(self, found: Segmentation) -> Measured:
        if not found.heart.lv_curve.any():
            raise VisitError("no heart in view")
        return Measured(found, Inspection.of(found, tuple(range(len(found.masks)))).features(self.kit))

    def given(self, masks: Array, sound: Measured) -> Features:
        """The networks' features stay as they were, so that lacking them is no sign of failure."""
        found = Segmentation.of_masks(sound.found.cine, masks, sound.found.turn)
        return sound.features | self.segmentation(found).features


def sound_variant(subject: Subject, masks: Array, rng: np.random.Generator) -> tuple[str, Cine]:
    """Another scan of the same heart. One that lacks slices is sound too: completion deals with those."""
    way, slices = rng.choice(["short", "gap", "rescan"], p=[0.3, 0.15, 0.55]), len(masks)
    if way == "short" and (kept := kept_slices(masks[:, 0], ENDS[rng.integers(2)], int(rng.integers(1, 4)))):
        return "short stack", cut(subject.cine, kept)
    if way == "gap" and slices > 6:
        return "lost slice", Cutout.of(subject.cine).without((int(rng.integers(2, slices - 2)),)).cine()
    alike = [rescan for rescan in rescans(subject.cine, masks) if rescan.group == "like"]
    chosen = alike[rng.integers(len(alike))]
    return chosen.name, chosen.cine


def altered_examples(subject: Subject, sound: Measured, measure: Measurer, turn: int) -> Iterator[Example]:
    """Each `turn` takes other kinds of damage. What damage leaves right is no example: it may be flagged or not."""
    rng, masks = np.random.default_rng(turn), sound.found.masks
    with suppress(VisitError):
        kind, cine = sound_variant(subject, masks, rng)
        yield Example(subject.name, kind, measure.scan(cine).features, is_sound=True)
    if (subject.masks == Label.RV).any():
        with suppress(VisitError):
            yield Example(subject.name, "labels", measure.given(subject.masks, sound), is_sound=True)

    for place in range(SPOILT_PER_ROUND * turn, SPOILT_PER_ROUND * (turn + 1)):
        spoiler = TRAINING_SPOILERS[place % len(TRAINING_SPOILERS)]
        with suppress(VisitError):
            result = measure.scan(spoilt(spoiler, Original(subject.cine, masks, rng)))
            if wrongness(result.indices, sound.indices) > NEARLY_WRONG:
                yield Example(subject.name, spoiler.__name__, result.features, is_sound=False)

    damage = TRAINING_DAMAGE[turn % len(TRAINING_DAMAGE)]
    damaged = damage(masks, rng.uniform(0.4, 1), rng)
    if mean_dice(damaged, masks) < FAILURE_DICE:
        with suppress(VisitError):
            yield Example(subject.name, damage.__name__, measure.given(damaged, sound), is_sound=False)


def quality_examples(training: TrainingRun) -> list[Example]:
    """Every subject as scanned, which is a failure if it misses its labels; then rounds of altered sound ones."""
    device = training.device
    segmenter = Segmenter.from_weights(training.trained("segmenter"), device, fastest_precision(device))
    measure = Measurer(training.locator(), segmenter, ShapeKit.from_weights(training.trained("shape")))
    subjects, examples, sound = whole_subjects(training.stacks, [Label.LV]), [], []
    for subject in tqdm(subjects, "as scanned", disable=not training.progress):
        with suppress(VisitError):
            result = measure.scan(subject.cine)
            is_sound = mean_dice(result.found.masks, subject.masks) >= FAILURE_DICE
            examples.append(Example(subject.name, UNALTERED, result.features, is_sound))
            if is_sound:
                sound.append((subject, result))

    # Subjects with all structures drawn tend to be the few patients among many, so they get twice the turns.
    sound += [(subject, result) for subject, result in sound if (subject.masks == Label.RV).any()]
    order = np.random.default_rng(0).permutation(len(sound))
    turns = list(islice(cycle(order), training.steps or ROUNDS))
    for turn, index in enumerate(tqdm(turns, "altered", disable=not training.progress)):
        subject, result = sound[index]
        examples += altered_examples(subject, result, measure, turn)
    return examples
