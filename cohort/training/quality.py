"""`cohort train quality`: a forest that tells sound segmentations from those that give a wrong result."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.quality.forest import Forest
from cohort.storage.errors import UsageError
from cohort.training.quality_examples import UNALTERED, Example, quality_examples
from cohort.training.training_run import TrainingRun

TREES, FOLDS = 200, 5
FALSE_ALARMS = 0.015
MOST_THRESHOLD = 0.7


def train_quality(training: TrainingRun) -> Weights:
    return fitted_forest(quality_examples(training))


def fitted_forest(examples: list[Example]) -> Weights:
    """The threshold flags a set share of the sound examples, each scored by trees that never saw its subject."""
    table = pd.DataFrame([example.features for example in examples])
    is_sound = np.array([example.is_sound for example in examples])
    is_unaltered = np.array([example.kind == UNALTERED for example in examples])
    subjects = [example.subject for example in examples]
    if (
        min(len({each.subject for each in examples if each.is_sound == kind}) for kind in (True, False))
        < FOLDS
    ):
        raise UsageError(f"this model needs sound and failed segmentations of {FOLDS} subjects or more")

    features = np.nan_to_num(table.to_numpy())
    classifier = RandomForestClassifier(TREES, min_samples_leaf=3, random_state=0)
    scores = cross_val_predict(
        classifier, features, is_sound, groups=subjects, cv=GroupKFold(FOLDS), method="predict_proba"
    )[:, 1]
    threshold = min(MOST_THRESHOLD, float(np.quantile(scores[is_sound], FALSE_ALARMS)))
    is_flagged = scores < threshold
    figures = {
        "examples": len(examples),
        "failures": int((~is_sound).sum()),
        "real_failures": int((~is_sound & is_unaltered).sum()),
        "caught_pct": round(100 * float(is_flagged[~is_sound].mean()), 1),
        "sound_flagged_pct": round(100 * float(is_flagged[is_sound].mean()), 1),
    }
    return Weights(
        prefixed("forest", vars(Forest.of(classifier.fit(features, is_sound)))),
        tuple(sorted(set(subjects))),
        {"threshold": threshold, "features": table[is_sound].median().to_dict(), "figures": figures},
    )
