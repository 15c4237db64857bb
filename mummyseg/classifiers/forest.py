"""scikit-learn's random forest and decision tree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from .base import Classifier, Learner, Samples
from .trees import Forest, Tree


class RandomForest(Learner):
    kind: str = "forest"
    trees: int = Field(default=64, ge=1, le=2000)
    depth: int = Field(default=16, ge=1, le=64)
    leaf_samples: int = Field(default=1, ge=1)
    early_exit: bool = True

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees,
            max_depth=self.depth,
            min_samples_leaf=self.leaf_samples,
            n_jobs=threads,
            random_state=0,
        )
        forest.fit(samples.features, samples.classes, samples.weights)
        return from_scikit_learn(forest.estimators_, self.early_exit)


class DecisionTree(Learner):
    kind: str = "tree"
    depth: int = Field(default=16, ge=1, le=64)
    leaf_samples: int = Field(default=5, ge=1)

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(max_depth=self.depth, min_samples_leaf=self.leaf_samples, random_state=0)
        return from_scikit_learn([tree.fit(samples.features, samples.classes, samples.weights)], False)


def from_scikit_learn(estimators: Sequence[Any], early_exit: bool) -> Forest:
    trees = []
    for tree in (estimator.tree_ for estimator in estimators):
        # Thresholds are doubles between two float32 values; rounding up would move one of those across.
        nearest = tree.threshold.astype(np.float32)
        thresholds = np.where(nearest > tree.threshold, np.nextafter(nearest, -np.inf), nearest)
        trees.append(Tree(tree.children_left, tree.children_right, tree.feature, thresholds, tree.value[:, 0]))
    gains = np.mean([estimator.feature_importances_ for estimator in estimators], axis=0)
    return Forest.of(trees, gains, early_exit)
