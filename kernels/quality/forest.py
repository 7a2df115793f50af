"""A random forest as plain arrays, so that it is stored and run without pickle."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cohort.kernels.values import Array


@dataclass(frozen=True)
class Forest:
    """All trees' nodes end to end. A leaf's children are itself; `chance` is that of the second class."""

    roots: Array
    feature: Array
    threshold: Array
    children: Array
    chance: Array

    @classmethod
    def of(cls, classifier: Any) -> Forest:
        """From scikit-learn's fitted RandomForestClassifier."""
        trees = [estimator.tree_ for estimator in classifier.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = []
        for tree, root in zip(trees, roots, strict=True):
            pairs = np.c_[tree.children_left, tree.children_right]
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return cls(
            roots,
            np.concatenate([tree.feature.clip(0) for tree in trees]).astype(np.int16),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(children).astype(np.int32),
            np.concatenate([tree.value[:, 0, 1] for tree in trees]).astype(np.float32),
        )

    def predict(self, features: Array) -> float:
        values, nodes = features.astype(np.float32), self.roots  # scikit-learn splits on float32.
        while True:
            following = self.children[
                nodes, (values[self.feature[nodes]] > self.threshold[nodes]).astype(int)
            ]
            if (following == nodes).all():
                return float(self.chance[nodes].mean())
            nodes = following
