"""A small ReLU network that trains in about a second, and needs no TensorFlow.

It is written out here because scikit-learn's learns only from whole classes, not from probabilities.
"""

import itertools

import numpy as np
from pydantic import Field, PositiveInt

from ..core.arrays import Floats, Indexes, packed
from ..kernels.descent import descend
from .base import Classifier, Learner, Samples
from .network import Network, Scaling

_WARM_UP = 50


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

    def fitted_as_given(self, samples: Samples) -> Network:
        """Also to the classes that have no samples, and without the time that it takes to limit the threads."""
        rng = np.random.default_rng(self.seed)
        scaling = Scaling.of(samples.features[_drawn(rng, samples.weights, (10_000,))], squash=0.5)
        targets = np.eye(samples.class_count, dtype=np.float32)[samples.classes]
        widths = np.array([samples.features.shape[1], *self.layers, samples.class_count])
        parameters, matrices = _first_parameters(widths, rng)
        if samples.offsets is not None:
            matrices[-1][:] = 0
        size, steps = (self.batches, self.batch_size), np.arange(self.batches)
        batches = _drawn(rng, samples.weights, size)
        own_shares = rng.beta(self.mixing, self.mixing, size) if self.mixing else np.ones((1, self.batch_size))
        # The rate rises briefly and then falls to nothing.
        rates = self.learning_rate * np.minimum((steps + 1) / _WARM_UP, 1) * (1 - steps / self.batches)
        descend(
            scaling(samples.features),
            packed(targets if samples.shares is None else samples.shares, np.float32),
            packed(np.zeros((1, samples.class_count)) if samples.offsets is None else samples.offsets, np.float32),
            batches,
            own_shares.astype(np.float32),
            rates.astype(np.float32),
            np.float32(self.penalty),
            np.float32(self.decay),
            widths,
            parameters,
        )
        return Network.of(scaling, [each[1:] for each in matrices], [each[0] for each in matrices])


def _drawn(rng: np.random.Generator, weights: Floats, size: tuple[int, ...]) -> Indexes:
    chances = weights.astype(np.float64) / weights.sum(dtype=np.float64)
    return rng.choice(len(weights), size, p=chances if np.ptp(weights) else None)


def _first_parameters(widths: Indexes, rng: np.random.Generator) -> tuple[Floats, list[Floats]]:
    """One vector, and its views for each layer: a row of biases above the weights (input, output)."""
    shapes = [(fan_in + 1, fan_out) for fan_in, fan_out in itertools.pairwise(widths)]
    ends = np.cumsum(np.prod(shapes, axis=1))
    parameters = np.zeros(ends[-1], np.float32)
    matrices = list(map(np.reshape, np.split(parameters, ends[:-1]), shapes))
    for matrix in matrices:
        matrix[1:] = rng.normal(0, len(matrix[1:]) ** -0.5, matrix[1:].shape)
    return parameters, matrices
