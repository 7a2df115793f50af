"""`cohort train quality`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from cohort.kernels.geometry.heart import ENDS, Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.quality.forest import Forest
from cohort.kernels.quality.judge import quality_features
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import Segmentation, segment
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Array, Cine, VisitError
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.damage import FAILURE_DICE, TRAINING_DAMAGE, damaged, mean_dice
from cohort.training.crossfit import Subject, cross_fitted
from cohort.training.training_run import TrainingRun

ROUNDS = 2
FALSE_ALARMS = 0.02
MOST_THRESHOLD = 0.7


def examples(
    subject: Subject, networks: tuple[Runner, Segmenter]
) -> Iterator[tuple[Cine, Segmentation, Array, bool]]:
    """(cine, segmentation, labels, is it undamaged). A short stack is the coverage model's business: it is sound."""
    rng = np.random.default_rng(subject.group)
    cuts = [kept_slices(subject.masks[:, 0], end, int(rng.integers(1, 4))) for end in ENDS]
    for kept in filter(None, [slice(0, None), *cuts]):
        cine = cut(subject.cine, kept)
        found = segment(cine, locate(cine, networks[0]), networks[1])
        yield cine, found, subject.masks[kept], True
        if kept.stop is None:
            yield (
                cine,
                replace(Segmentation.of_masks(cine, subject.masks, found.turn), evidence=found.evidence),
                subject.masks,
                False,
            )
            for damage in TRAINING_DAMAGE * ROUNDS:
                with suppress(VisitError):
                    yield *damaged(damage, cine, found, networks, rng), subject.masks, False


def train_quality(training: TrainingRun) -> Weights:
    pairs, locator = cross_fitted(training), training.locator()
    kit, rows = ShapeKit.from_weights(training.trained("shape")), []
    for subject, segmenter in pairs:
        for cine, found, labels, is_real in examples(subject, (locator, segmenter)):
            heart = Heart.of(cine, found.masks, Orientation((), False))
            assert found.evidence
            if (features := quality_features(heart, found.evidence.uncertainty, kit)) is not None:
                rows.append(
                    (features, mean_dice(found.masks, labels) >= FAILURE_DICE, is_real, subject.group)
                )
    features, is_sound, is_real_case, groups = map(np.array, zip(*rows, strict=True))
    classifier = RandomForestClassifier(200, min_samples_leaf=3, random_state=0)
    scores = cross_val_predict(
        classifier, features, is_sound, groups=groups, cv=GroupKFold(5), method="predict_proba"
    )[:, 1]
    threshold = min(MOST_THRESHOLD, float(np.quantile(scores[is_sound & is_real_case], FALSE_ALARMS)))
    figures = {
        "examples": len(rows),
        "failures": int((~is_sound).sum()),
        "real_failures": int((~is_sound & is_real_case).sum()),
        "caught_pct": round(100 * float((scores[~is_sound] < threshold).mean()), 1),
        "sound_flagged_pct": round(100 * float((scores[is_sound & is_real_case] < threshold).mean()), 1),
    }
    tensors = prefixed("forest", vars(Forest.of(classifier.fit(features, is_sound))))
    return Weights(
        tensors,
        tuple(subject.name for subject, _ in pairs),
        {
            "threshold": threshold,
            "usual_uncertainty": np.median(features[is_real_case, -2:], 0).tolist(),
            "figures": figures,
        },
    )
