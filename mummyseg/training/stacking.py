"""Weighing several opinions on each voxel by how well they predict held-out labels."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, Floats, Indexes

# How firmly a weight holds to its start, against the logarithm of the loss.
_PULL = 0.1
_HEAVIEST = 4


def stacked(scores: Floats, classes: Indexes, weights: Array, start: Sequence[float]) -> tuple[list[float], float]:
    """The weight of each opinion in `scores` (opinion, class, voxel), and the cross-entropy that they then give.

    The weights need not sum to 1, so they also set how sure the result is. Each class is free to shift meanwhile,
    since its volume is calibrated afterwards.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    scores, count = scores - scores.max(axis=1, keepdims=True), len(start)
    weights, voxels = weights / weights.sum(), np.arange(len(classes))

    def loss_and_slopes(values: Array) -> tuple[float, Array]:
        logs = log_softmax(np.tensordot(values[:count], scores, 1) + values[count:, None], axis=0)
        errors = np.exp(logs)
        errors[classes, voxels] -= 1
        errors *= weights
        loss = float(-weights @ logs[classes, voxels]) + 1e-3  # Labels without any error move no weight far.
        return loss, np.concatenate([np.tensordot(scores, errors, 2), errors.sum(axis=1)])

    def cost(values: Array) -> tuple[float, Array]:
        (loss, slopes), moved = loss_and_slopes(values), values[:count] - start
        return np.log(loss) + _PULL * moved @ moved, slopes / loss + np.pad(2 * _PULL * moved, (0, scores.shape[1]))

    limits = [(1e-3, _HEAVIEST)] * count + [(None, None)] * scores.shape[1]
    first = np.pad(start, (0, scores.shape[1]))
    best = minimize(cost, first, jac=True, method="L-BFGS-B", bounds=limits, options={"maxiter": 30}).x
    return best[:count].round(3).tolist(), loss_and_slopes(best)[0]
