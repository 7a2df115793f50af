"""Sound and failed segmentations for the quality model to learn from, made as the pipeline makes them."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy import ndimage

from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.geometry.heart import ENDS
from cohort.kernels.metrics.indices import indices_at
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.quality.assess import image_findings
from cohort.kernels.quality.contour_features import Features
from cohort.kernels.quality.features import features_of
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.quality.plausibility import implausibilities
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Array, Cine, Finding, Label, VisitError
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.damage import FAILURE_DICE, TRAINING_DAMAGE, mean_dice
from cohort.synthetic.rescans import (
    SHADING_REACH_MM,
    breath_held,
    on_coarse_pixels,
    shaded,
    turned,
    with_noise,
)
from cohort.synthetic.spoilers import images, places, timing
from cohort.synthetic.spoilers.original import PLANE, Original, Spoiler
from cohort.synthetic.spoilt_scans import TRAINING_SPOILERS, spoilt, wrongness
from cohort.training.crossfit import Subject

UNALTERED, OTHER_FORM = "as scanned", "another form of the scan"
# A stack that closed up over a lost slice looks like a shorter heart, so it would only teach false alarms.
SPOILERS = [spoiler for spoiler in TRAINING_SPOILERS if spoiler is not places.slice_left_out]
# The rules catch nearly all failures of the other kinds, so these get most of the turns.
SUBTLE_SPOILERS = (
    images.ghosted_slice,
    images.ghosted_stack,
    images.noisy_stack,
    images.blurred_stack,
    images.dark_band,
    images.dim_patch,
    images.folded_contrast,
    images.blurred_slice,
    places.slice_mirrored,
    places.slice_displaced,
    timing.slice_out_of_time,
)
SUBTLE_PER_ROUND = 2
CHANCE_OF_BASE = 0.5  # A slight fault in one slice rarely moves an index, unless it moves a valve.
SOUND_VARIANTS = {"short stack": 0.25, "lost slice": 0.12, "every second slice": 0.08, "rescan": 0.55}
LEAST_SLICES_TO_THIN = 9
CHANCE_OF_CHANGE = 0.25
COIL_DOUBLING_MM, COIL_GAMMA = (50, 100), (1.0, 1.35)
ROUNDS_PER_COIL_EXAMPLE = 3
NEARLY_WRONG = 0.7  # Of the error that makes a result wrong. A margin, so that the threshold has one too.
SOUND, FAILED = 0.0, np.inf


@dataclass(frozen=True)
class Example:
    """error: how far off the indices are, where 1 is wrong. doubts: what the rules found without the forest."""

    subject: str
    kind: str
    features: Features
    doubts: list[Finding]
    error: float


@dataclass(frozen=True)
class Measured:
    found: Segmentation
    features: Features
    doubts: list[Finding]

    @property
    def indices(self) -> dict[str, float | None]:
        return indices_at(self.found.heart.volumes_ml[self.found.heart.phases])

    def example(self, subject: Subject, kind: str, error: float) -> Example:
        return Example(subject.name, kind, self.features, self.doubts, error)


@dataclass(frozen=True)
class Measurer:
    """The pipeline, as far as the forest's features. It raises VisitError where a visit would never reach them."""

    locator: Runner
    segmenter: Segmenter
    kit: ShapeKit

    def scan(self, cine: Cine) -> Measured:
        cine = Cutout.of(cine).cine()
        return self.segmentation(segment(cine, locate(cine, self.locator), self.segmenter))

    def segmentation(self, found: Segmentation) -> Measured:
        if not found.heart.lv_curve.any():
            raise VisitError("no heart in view")
        seen = Inspection.of(found, tuple(range(len(found.masks))))
        of_scan, of_slices = image_findings(seen)
        doubts = [*of_scan, *of_slices, *implausibilities(found.heart, seen.view.numbers)]
        return Measured(found, features_of(seen, self.kit), doubts)

    def given(self, masks: Array, sound: Measured) -> Measured:
        """The networks' features stay as they were, so that lacking them is no sign of failure."""
        result = self.segmentation(Segmentation.of_masks(sound.found.cine, masks, sound.found.turn))
        return Measured(result.found, sound.features | result.features, result.doubts)


def sound_variant(cine: Cine, masks: Array, rng: np.random.Generator) -> tuple[str, Cine]:
    """Another scan of the same heart. One that lacks slices is sound too: completion deals with those."""
    kind, slices = str(rng.choice(list(SOUND_VARIANTS), p=list(SOUND_VARIANTS.values()))), len(masks)
    if kind == "short stack":
        if kept := kept_slices(masks[:, 0], ENDS[rng.integers(len(ENDS))], int(rng.integers(1, 4))):
            return kind, cut(cine, kept)
    elif kind != "rescan" and slices >= LEAST_SLICES_TO_THIN:
        lost = [rng.integers(2, slices - 2)] if kind == "lost slice" else range(rng.integers(2), slices, 2)
        return kind, Cutout.of(cine).without(tuple(map(int, lost))).cine()
    return "rescan", random_rescan(cine, masks, rng)


def random_rescan(cine: Cine, masks: Array, rng: np.random.Generator) -> Cine:
    """As another scanner might show the heart: each of a few mild changes is made or not, by chance."""
    pixels = cine.pixels.astype(np.float32).clip(0)
    blood = float(np.median(pixels[masks == Label.LV]))
    changes: list[Callable[[Cine], Array]] = [
        lambda scan: blood * (scan.pixels / blood) ** rng.uniform(0.75, 1.3),
        lambda scan: shaded(scan, masks, rng.choice([-1, 1]) * rng.uniform(110, 300)),
        lambda scan: scan.pixels * rng.uniform(0.88, 1.12, (len(pixels), 1, 1, 1)),
        lambda scan: breath_held(scan, rng),
        lambda scan: with_noise(scan.pixels, rng.uniform(0.01, 0.06) * blood, rng),
        lambda scan: ndimage.gaussian_filter(scan.pixels, rng.uniform(0.3, 0.7), axes=PLANE),
        lambda scan: turned(scan.pixels),
    ]
    cine = replace(cine, pixels=pixels)
    for change in changes:
        if rng.random() < CHANCE_OF_CHANGE:
            cine = replace(cine, pixels=change(cine).astype(np.float32))
    return on_coarse_pixels(cine) if rng.random() < CHANCE_OF_CHANGE else cine


def near_coil_examples(subject: Subject, sound: Measured, measure: Measurer) -> Iterator[Example]:
    """As from a scanner that doesn't correct its coils' shading. That is sound wherever the result is right."""
    rng = np.random.default_rng([zlib.crc32(subject.name.encode()), 0, 1])
    scan = Original(sound.found.cine, sound.found.masks, rng)
    gains = 2 ** (scan.across_mm().clip(-SHADING_REACH_MM, SHADING_REACH_MM) / rng.uniform(*COIL_DOUBLING_MM))
    pixels = (scan.pixels.clip(0) / scan.blood) ** rng.uniform(*COIL_GAMMA) * gains
    with suppress(VisitError):
        result = measure.scan(replace(scan.cine, pixels=pixels.astype(np.float32)))
        error = wrongness(result.indices, sound.indices)
        yield result.example(subject, "near a coil", SOUND if error < NEARLY_WRONG else error)


def spoilers_for(turn: int) -> list[Spoiler]:
    subtle = range(SUBTLE_PER_ROUND * turn, SUBTLE_PER_ROUND * (turn + 1))
    return [
        SPOILERS[turn % len(SPOILERS)],
        *(SUBTLE_SPOILERS[place % len(SUBTLE_SPOILERS)] for place in subtle),
    ]


def altered_examples(subject: Subject, sound: Measured, measure: Measurer, turn: int) -> Iterator[Example]:
    """One round: a sound variant, a few spoilt scans, and given masks. Each `turn` takes other kinds."""
    rng = np.random.default_rng([turn, zlib.crc32(subject.name.encode())])
    cine, masks = sound.found.cine, sound.found.masks
    with suppress(VisitError):
        kind, variant = sound_variant(cine, masks, rng)
        yield measure.scan(variant).example(subject, kind, SOUND)

    original = Original(cine, masks, rng)
    at_base = original.at_base(is_base_first=not sound.found.turn.reverses_slices)
    for spoiler in spoilers_for(turn):
        with suppress(VisitError):
            result = measure.scan(spoilt(spoiler, at_base if rng.random() < CHANCE_OF_BASE else original))
            yield result.example(subject, spoiler.__name__, wrongness(result.indices, sound.indices))

    damage = TRAINING_DAMAGE[turn % len(TRAINING_DAMAGE)]
    damaged = damage(masks, rng.uniform(0.4, 1), rng)
    if mean_dice(damaged, masks) < FAILURE_DICE:
        with suppress(VisitError):
            yield measure.given(damaged, sound).example(subject, damage.__name__, FAILED)


def with_other_forms(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """Scans with the very same labels are forms of one scan. The first by name is the original."""
    by_labels = defaultdict(list)
    for subject in sorted(subjects, key=lambda each: each.name):
        by_labels[subject.masks.shape, zlib.crc32(subject.masks.tobytes())].append(subject)
    return list(by_labels.values())


def examples_of_forms(
    subject: Subject, sound: Measured, forms: Sequence[Subject], measure: Measurer
) -> Iterator[Example]:
    """Another reconstruction or export of a scan has failed if its indices are not the original's."""
    for form in forms:
        with suppress(VisitError):
            result = measure.scan(form.cine)
            yield result.example(subject, OTHER_FORM, wrongness(result.indices, sound.indices))


def rescanned_examples(subject: Subject, measure: Measurer, count: int) -> Iterator[Example]:
    """A scan whose cavity we draw as labelled, and others of the same heart. All are sound, and none is spoilt."""
    rng = np.random.default_rng(zlib.crc32(subject.name.encode()))
    with suppress(VisitError):
        result, labels = measure.scan(subject.cine), Cutout.of(subject.cine).taken_from(subject.masks)
        if mean_dice(result.found.masks, labels * (labels == Label.LV)) >= FAILURE_DICE:
            yield result.example(subject, UNALTERED, SOUND)
            for _ in range(count):
                rescan = random_rescan(result.found.cine, result.found.masks, rng)
                yield measure.scan(rescan).example(subject, "rescan", SOUND)


def quality_examples(subjects: Sequence[Subject], measure: Measurer, rounds: int) -> Iterator[Example]:
    """Every scan as it is, which is a failure if it misses its labels; then rounds of altered sound ones."""
    sound = []
    for subject, *forms in with_other_forms(subjects):
        with suppress(VisitError):
            result, labels = measure.scan(subject.cine), Cutout.of(subject.cine).taken_from(subject.masks)
            is_right = mean_dice(result.found.masks, labels) >= FAILURE_DICE
            yield result.example(subject, UNALTERED, SOUND if is_right else FAILED)
            if is_right and not result.doubts:
                yield from examples_of_forms(subject, result, forms, measure)
                sound.append((subject, result))
                if (labels == Label.RV).any():
                    # Such subjects tend to be the few patients among many, so they get twice the turns.
                    sound.append(sound[-1])
                    yield measure.given(labels, result).example(subject, "labels", SOUND)

    order = np.random.default_rng(0).permutation(len(sound))
    for turn, index in zip(range(rounds), cycle(order), strict=False):
        yield from altered_examples(*sound[index], measure, turn)
    for index in order[: rounds // ROUNDS_PER_COIL_EXAMPLE]:
        yield from near_coil_examples(*sound[index], measure)
