"""A small ReLU network that trains in about a second, and needs no TensorFlow.

It is written out here because scikit-learn's learns only from whole classes, not from probabilities.
"""

import itertools

import numpy as np
from pydantic import Field, PositiveInt

from ..core.arrays import Floats
from ..kernels.decisions import softmax
from .base import Classifier, Learner, Samples
from .network import Network, Scaling

_WARM_UP = 50
_MOMENTUM, _MEMORY = 0.9, 0.99
# Keeps the running means of dead units clear of denormal numbers, on which arithmetic crawls.
_TINY = np.float32(1e-20)


class Perceptron(Learner):
    kind: str = "perceptron"
    layers: tuple[PositiveInt, ...] = Field(default=(64, 32), min_length=1)
    batches: int = Field(default=4000, ge=10)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=0.01, gt=0)
    penalty: float = Field(default=0.01, ge=0)
    """L2, on the weights."""
    decay: float = Field(default=0, ge=0, le=10)
    """Each step shrinks the weights by this times the learning rate (Loshchilov and Hutter, 2019)."""
    mixing: float = Field(default=0, ge=0)
    """Learn from blends of two voxels, as on a border (mixup, Zhang et al., 2018). This is their alpha."""
    seed: int = Field(default=0, ge=0)

    def fit(self, samples: Samples, threads: int = 1) -> Classifier:
        """On one thread, since more only slow down batches this small."""
        return super().fit(samples)

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        return self.fitted_as_given(samples)

    def fitted_as_given(self, samples: Samples) -> Classifier:
        """Also to the classes that have no samples, and without the time that it takes to limit the threads."""
        rng = np.random.default_rng(self.seed)
        chances = samples.weights.astype(np.float64) / samples.weights.sum(dtype=np.float64)
        scaling = Scaling.of(samples.features[rng.choice(len(chances), 10_000, p=chances)], squash=0.5)
        inputs = scaling(samples.features)
        targets = np.eye(samples.class_count, dtype=np.float32)[samples.classes]
        targets = targets if samples.shares is None else samples.shares
        layers = _Layers([inputs.shape[1], *self.layers, samples.class_count], rng)
        if samples.offsets is not None:
            layers.matrices[-1][:] = 0
        mean, mean_square = np.zeros((2, len(layers.parameters)), np.float32)
        for step, drawn in enumerate(rng.choice(len(chances), (self.batches, self.batch_size), p=chances), 1):
            rows, wanted = inputs[drawn], targets[drawn]
            if self.mixing:
                share = rng.beta(self.mixing, self.mixing, (len(rows), 1)).astype(np.float32)
                rows, wanted = (share * each + (1 - share) * each[::-1] for each in (rows, wanted))
            gradient = layers.gradient(
                rows, wanted, self.penalty, 0 if samples.offsets is None else samples.offsets[drawn].T
            )
            # Adam (Kingma and Ba, 2015), at a rate that rises briefly and then falls to nothing.
            rate = self.learning_rate * min(step / _WARM_UP, 1) * (1 - (step - 1) / self.batches)
            mean += (1 - _MOMENTUM) * (gradient - mean) + _TINY
            mean_square += (1 - _MEMORY) * (gradient**2 - mean_square) + _TINY
            layers.parameters *= 1 - rate * self.decay
            layers.parameters -= rate * mean / np.sqrt(mean_square / (1 - _MEMORY**step) + 1e-16)
        return Network.of(scaling, [each[1:] for each in layers.matrices], [each[0] for each in layers.matrices])


class _Layers:
    """Each matrix is a row of biases above the weights (input, output). All are views of one vector."""

    def __init__(self, widths: list[int], rng: np.random.Generator) -> None:
        shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in itertools.pairwise(widths)]
        ends = np.cumsum(np.prod(shapes, axis=1))
        self.parameters, self._gradient = np.zeros((2, ends[-1]), np.float32)
        self.matrices, self._slopes = (
            list(map(np.reshape, np.split(vector, ends[:-1]), shapes)) for vector in (self.parameters, self._gradient)
        )
        for matrix in self.matrices:
            matrix[1:] = rng.normal(0, len(matrix[1:]) ** -0.5, matrix[1:].shape)

    def gradient(self, rows: Floats, wanted: Floats, penalty: float, offsets: Floats | int = 0) -> Floats:
        """Of the mean cross-entropy, by parameter. The array is reused."""
        values = [rows]
        for matrix in self.matrices[:-1]:
            values.append(np.maximum(values[-1] @ matrix[1:] + matrix[0], 0))
        last = self.matrices[-1]
        errors = (softmax(last[1:].T @ values[-1].T + last[0, :, None] + offsets).T - wanted) / len(rows)
        for matrix, slopes, inputs in zip(self.matrices[::-1], self._slopes[::-1], values[::-1], strict=True):
            np.matmul(inputs.T, errors, out=slopes[1:])
            errors.sum(axis=0, out=slopes[0])
            if penalty:
                slopes[1:] += penalty / len(rows) * matrix[1:]
            if inputs is not rows:
                errors = (errors @ matrix[1:].T) * (inputs > 0)
        return np.asarray(self._gradient)
