"""Losses that ignore unlabelled voxels, whose class is -1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import Array
from .backend import load_keras


def median_frequency_weights(counts: Array) -> Array:
    """From labelled voxels by (slice, class). A class's frequency counts only the slices that show it."""
    frequency = counts.sum(axis=0) / np.maximum(counts.sum(axis=1) @ (counts > 0), 1)
    return np.divide(np.median(frequency[frequency > 0]), frequency, out=np.zeros(len(frequency)), where=frequency > 0)  # type: ignore[no-any-return]


def loss_function(name: str, weights: Array) -> Callable[[Any, Any], Any]:
    ops = load_keras().ops

    def loss(classes: Any, scores: Any) -> Any:
        true = ops.one_hot(ops.reshape(ops.cast(classes, "int32"), (-1,)), len(weights))  # All 0 for -1.
        logs = ops.log_softmax(ops.reshape(scores, (-1, len(weights))))
        sizes = ops.sum(true, axis=0)
        weighed = weights.astype(np.float32)
        cross_entropy = -ops.sum(ops.sum(true * logs, axis=0) * weighed) / ops.maximum(ops.sum(sizes * weighed), 1e-9)
        if name == "cross-entropy":
            return cross_entropy
        predicted = ops.exp(logs) * ops.sum(true, axis=1, keepdims=True)
        dice = (2 * ops.sum(true * predicted, axis=0) + 1) / (sizes + ops.sum(predicted, axis=0) + 1)
        return 1 - ops.mean(dice) + (cross_entropy if name == "both" else 0)

    return loss
