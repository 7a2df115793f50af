"""The learned part of quality control: a random forest that scores a segmentation from its named features."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.networks.weights import Weights
from cohort.kernels.quality.contour_features import FROM_MODEL, Features
from cohort.kernels.quality.features import CLOSE_CALLS
from cohort.kernels.quality.forest import Forest

FORMAT_1_CONTOUR_FEATURES = 77


@dataclass(frozen=True)
class Judge:
    """Scores run from 0 to 1, and those under `threshold` are doubtful.

    names: the features that the forest reads, in its order. A model in format 1 doesn't list them.
    usual: values that stand in for the networks' features, where the masks come from elsewhere.
    """

    forest: Forest
    threshold: float
    names: tuple[str, ...] | None
    usual: Features

    @classmethod
    def from_weights(cls, weights: Weights) -> Judge:
        forest, about = Forest(**weights.arrays("forest")), weights.about
        if "features" in about:
            return cls(forest, about["threshold"], tuple(about["features"]), about["features"])
        return cls(
            forest, about["threshold"], None, dict(zip(CLOSE_CALLS, about["usual_uncertainty"], strict=True))
        )

    @property
    def reads_shape_model(self) -> bool:
        return self.names is None or FROM_MODEL.format("endo") in self.names

    def score(self, features: Features) -> float:
        names = self.names or (*list(features)[:FORMAT_1_CONTOUR_FEATURES], *CLOSE_CALLS)
        known = self.usual | features
        return self.forest.predict(np.nan_to_num([known[name] for name in names]))
