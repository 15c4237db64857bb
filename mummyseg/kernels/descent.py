"""Training a small ReLU network on batch after batch. NumPy would spend longer on its calls than on their sums.

The parameters are one vector: for each layer, a row of biases above the weights (input, output).
"""

import numpy as np

from ..core.arrays import Floats, Indexes
from .compiled import kernel, larger
from .decisions import softmax_in_place
from .layers import scaled

_MOMENTUM, _MEMORY = np.float32(0.9), np.float32(0.99)
# Keeps the running means of dead units clear of denormal numbers, on which arithmetic crawls.
_TINY = np.float32(1e-20)
_ZERO, _ONE, _LEAST_SQUARE = np.array([0, 1, 1e-16], np.float32)


@kernel
def scale_rows(rows: Floats, centres: Floats, factors: Floats, squash: np.float32, out: Floats) -> None:
    for row in range(len(out)):
        for column in range(len(centres)):
            out[row, column] = scaled(rows[row, column], centres[column], factors[column], squash)


@kernel
def descend(
    inputs: Floats,
    targets: Floats,
    offsets: Floats,
    batches: Indexes,
    own_shares: Floats,
    rates: Floats,
    penalty: np.float32,
    decay: np.float32,
    widths: Indexes,
    parameters: Floats,
) -> None:
    """Lower the cross-entropy by Adam (Kingma and Ba, 2015), with a step for each batch of samples and its rate.

    `inputs` is (sample, column), `targets` and `offsets` are (sample, class), and the offsets are added to the scores.
    With `own_shares` (batch, sample), each sample is blended with the one as far from the batch's other end.
    """
    size, layers = batches.shape[1], len(widths) - 1
    values, errors = (
        np.empty((layers + 1, size * widths.max()), np.float32),
        np.empty((2, size * widths.max()), np.float32),
    )
    wanted, scores = np.empty((size, widths[-1]), np.float32), np.empty((widths[-1], size), np.float32)
    gradient, mean, mean_square = np.zeros_like(parameters), np.zeros_like(parameters), np.zeros_like(parameters)
    for step in range(len(batches)):
        drawn, shares = batches[step], own_shares[min(step, len(own_shares) - 1)]
        _gather(inputs, drawn, shares, _matrix(values[0], 0, size, widths[0]))
        _gather(targets, drawn, shares, wanted)
        first = 0
        for layer in range(layers):
            matrix = _matrix(parameters, first, widths[layer] + 1, widths[layer + 1])
            sums = _matrix(values[layer + 1], 0, size, widths[layer + 1])
            np.dot(_matrix(values[layer], 0, size, widths[layer]), matrix[1:], sums)
            _add_biases(sums, matrix[0], _ZERO if layer < layers - 1 else np.float32(-np.inf))
            first += matrix.size
        for index in range(len(scores)):
            for row in range(size):
                scores[index, row] = sums[row, index] + offsets[min(drawn[row], len(offsets) - 1), index]
        softmax_in_place(scores)
        error = _matrix(errors[layers % 2], 0, size, len(scores))
        for index in range(len(scores)):
            for row in range(size):
                error[row, index] = (scores[index, row] - wanted[row, index]) / np.float32(size)
        for layer in range(layers - 1, -1, -1):
            first -= (widths[layer] + 1) * widths[layer + 1]
            matrix = _matrix(parameters, first, widths[layer] + 1, widths[layer + 1])
            slopes = _matrix(gradient, first, widths[layer] + 1, widths[layer + 1])
            seen = _matrix(values[layer], 0, size, widths[layer])
            np.dot(seen.T, error, slopes[1:])
            _finish_slopes(error, matrix, penalty / np.float32(size), slopes)
            if layer:
                earlier = _matrix(errors[layer % 2], 0, size, widths[layer])
                np.dot(error, matrix[1:].T, earlier)
                for i in range(earlier.size):
                    errors[layer % 2, i] *= _ONE if values[layer, i] > 0 else _ZERO
                error = earlier
        rate, settled = rates[step], np.float32(1 / (1 - np.float64(_MEMORY) ** (step + 1)))
        for i in range(len(parameters)):
            mean[i] += (_ONE - _MOMENTUM) * (gradient[i] - mean[i]) + _TINY
            mean_square[i] += (_ONE - _MEMORY) * (gradient[i] * gradient[i] - mean_square[i]) + _TINY
            change = rate * mean[i] / np.sqrt(mean_square[i] * settled + _LEAST_SQUARE)
            parameters[i] = parameters[i] * (_ONE - rate * decay) - change


@kernel
def _matrix(vector: Floats, first: int, rows: int, columns: int) -> Floats:
    return vector[first : first + rows * columns].reshape(rows, columns)


@kernel
def _gather(table: Floats, drawn: Indexes, shares: Floats, out: Floats) -> None:
    for row in range(len(out)):
        share = shares[row]
        own, other = table[drawn[row]], table[drawn[-1 - row if share < 1 else row]]
        for column in range(out.shape[1]):
            out[row, column] = share * own[column] + (_ONE - share) * other[column]


@kernel
def _add_biases(sums: Floats, biases: Floats, floor: np.float32) -> None:
    for row in range(len(sums)):
        for unit in range(len(biases)):
            sums[row, unit] = larger(sums[row, unit] + biases[unit], floor)


@kernel
def _finish_slopes(error: Floats, matrix: Floats, penalty: np.float32, slopes: Floats) -> None:
    """Give the biases theirs, and add the weights' penalty."""
    of_biases, of_weights, weights = slopes[0], slopes[1:].ravel(), matrix[1:].ravel()
    of_biases[:] = 0
    for row in range(len(error)):
        for unit in range(len(of_biases)):
            of_biases[unit] += error[row, unit]
    for i in range(len(weights)):
        of_weights[i] += penalty * weights[i]
