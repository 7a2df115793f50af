"""`cohort train quality`: a forest that tells sound segmentations from those that give a wrong result."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from tqdm import tqdm

from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.quality.forest import Forest
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Label
from cohort.storage.errors import UsageError
from cohort.training.crossfit import whole_subjects
from cohort.training.quality_examples import (
    NEARLY_WRONG,
    OTHER_FORM,
    SOUND,
    UNALTERED,
    Example,
    Measurer,
    quality_examples,
    rescanned_examples,
)
from cohort.training.slice_levels import phantom_subjects
from cohort.training.training_run import TrainingRun

ROUNDS = 400
LOOSE_RESCANS, PHANTOM_RESCANS = 6, 1
SUBJECTS_PER_PHANTOM = 50  # A few, so that the demo is measured, but never enough to stand for real scans.
TREES, LEAST_EXAMPLES_IN_LEAF, FOLDS = 150, 3, 5
CAUGHT_BY_RULES_WEIGHT = 0.1  # The forest is needed most for the failures that the rules let through.
# A surface coil makes a sound wall as uneven in brightness as a wrong contour does.
MISLEADING_FEATURES = [
    "endo_brightness_spread_outside",
    "epi_brightness_spread_inside",
    "myocardium_brightest",
]
FALSE_ALARMS = 0.015
MOST_THRESHOLD = 0.7


def train_quality(training: TrainingRun) -> Weights:
    """It learns from the segmenter that it will judge: the folder's, or else the shipped one."""
    measure = Measurer(
        training.locator(), training.segmenter(), ShapeKit.from_weights(training.trained("shape"))
    )
    subjects = whole_subjects(training.stacks, [Label.LV])
    # Loose slices make no whole stack to spoil, but they show what is sound on another scanner.
    loose = {stack.subject for stack in training.stacks if not stack.drawn[:, Label.BACKGROUND].all()}
    stacks = [each for each in subjects if each.name not in loose]
    phantoms = phantom_subjects()[: len(subjects) // SUBJECTS_PER_PHANTOM]
    examples = chain(
        quality_examples(stacks, measure, training.steps or ROUNDS),
        *(rescanned_examples(each, measure, LOOSE_RESCANS) for each in subjects if each.name in loose),
        *(rescanned_examples(each, measure, PHANTOM_RESCANS) for each in phantoms),
    )
    return fitted_forest(tqdm(examples, "quality examples", disable=not training.progress))


def is_telling(example: Example) -> bool:
    """A spoilt scan that came out right may be flagged or not. So may a sound one that the rules doubt."""
    return example.error > NEARLY_WRONG or (example.error == SOUND and not example.doubts)


def fitted_forest(all_examples: Iterable[Example]) -> Weights:
    """The threshold flags a set share of the sound examples, each scored by trees that never saw its subject."""
    examples = list(filter(is_telling, all_examples))
    table = pd.DataFrame([example.features for example in examples])
    table = table.drop(columns=MISLEADING_FEATURES, errors="ignore")
    subjects = np.array([example.subject for example in examples])
    is_sound = np.array([example.error == SOUND for example in examples], bool)
    if min(len(set(subjects[is_sound])), len(set(subjects[~is_sound]))) < FOLDS:
        raise UsageError(f"this model needs sound and failed segmentations of {FOLDS} subjects or more")

    features = np.nan_to_num(table.to_numpy())
    classifier = RandomForestClassifier(TREES, min_samples_leaf=LEAST_EXAMPLES_IN_LEAF, random_state=0)
    is_ruled_out = np.array([bool(example.doubts) for example in examples])
    weighting = {"sample_weight": np.where(is_ruled_out, CAUGHT_BY_RULES_WEIGHT, 1)}
    scores = cross_val_predict(
        classifier,
        features,
        is_sound,
        groups=subjects,
        cv=GroupKFold(FOLDS),
        method="predict_proba",
        params=weighting,
    )[:, 1]
    threshold = min(MOST_THRESHOLD, float(np.quantile(scores[is_sound], FALSE_ALARMS)))
    is_flagged = is_ruled_out | (scores < threshold)
    figures = {
        "examples": len(examples),
        "failures": int((~is_sound).sum()),
        "real_failures": sum(each.kind in (UNALTERED, OTHER_FORM) and each.error > 1 for each in examples),
        "caught_pct": round(100 * float(is_flagged[~is_sound].mean()), 1),
        "sound_flagged_pct": round(100 * float(is_flagged[is_sound].mean()), 1),
    }
    return Weights(
        prefixed("forest", vars(Forest.of(classifier.fit(features, is_sound, **weighting)))),
        tuple(sorted(set(subjects.tolist()))),
        {"threshold": threshold, "features": table[is_sound].median().to_dict(), "figures": figures},
    )
