"""Fully connected layers as arrays, and the compiled kernel that runs them."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from ..arrays import Array, Floats, Indexes
from ..compiled import LANES, fma, kernel, larger, load, splat, store
from ..components import Matrix, Record, Vector
from .base import Classifier, require, shares
from .decisions import softmax

_BATCH = 8 * LANES


class Scaling(Record):
    """Standard scores s, drawn in to s / (1 + squash |s|) so that outliers cannot drown other columns."""

    centres: Vector
    factors: Vector
    squash: float = Field(ge=0)

    @classmethod
    def of(cls, features: Floats, squash: float = 0) -> Self:
        spreads = features.std(axis=0, dtype=np.float64)
        factors = 1 / np.where(spreads > 1e-30, spreads, 1)
        return cls(centres=features.mean(axis=0, dtype=np.float64), factors=factors, squash=squash)

    def __call__(self, features: Floats) -> Floats:
        scores = (features - self.centres) * self.factors
        scores /= 1 + self.squash * np.abs(scores)
        return np.asarray(scores, np.float32)


class Layer(Record):
    weights: Matrix
    """(input, output)"""
    biases: Vector


class Network(Classifier):
    """Leaky ReLU between the layers and softmax after them. With one layer, it is logistic regression."""

    kind: str = "network"
    scaling: Scaling
    layers: tuple[Layer, ...] = Field(min_length=1)
    leak: float = Field(default=0, ge=0, le=1)

    @classmethod
    def of(cls, scaling: Scaling, weights: Sequence[Array], biases: Sequence[Array], leak: float = 0) -> Self:
        weights, biases = list(weights), list(biases)
        if len(biases[-1]) == 1:  # For two classes, scikit-learn keeps only the second one's score.
            weights[-1], biases[-1] = np.pad(weights[-1], ((0, 0), (1, 0))), np.pad(biases[-1], (1, 0))
        # Weight decay leaves denormal numbers in dead units, and arithmetic on those crawls.
        layers = [
            Layer(weights=np.where(np.abs(matrix) < 1e-12, 0, matrix), biases=vector)
            for matrix, vector in zip(weights, biases, strict=True)
        ]
        return cls(scaling=scaling, layers=tuple(layers), leak=leak)

    @cached_property
    def _packed(self) -> tuple[Indexes, Floats]:
        """Per pair of outputs, the biases and then the weights, in the order that the kernel reads them."""
        parts = []
        for layer in self.layers:
            rows = np.pad(np.vstack([layer.biases, layer.weights]), ((0, 0), (0, len(layer.biases) % 2)))
            parts.append(rows.reshape(len(rows), -1, 2).transpose(1, 0, 2).ravel())
        widths = [len(self.scaling.centres), *(len(layer.biases) for layer in self.layers)]
        return np.array(widths), np.concatenate(parts)

    def probabilities(self, columns: Floats) -> Floats:
        scores = np.empty((len(self.layers[-1].biases), columns.shape[1]), np.float32)
        scaling = self.scaling
        squash, leak = np.float32(scaling.squash), np.float32(self.leak)
        _run(columns, scaling.centres, scaling.factors, squash, *self._packed, leak, scores)
        return softmax(scores)

    def check(self, column_count: int, class_count: int) -> None:
        require(len(self.scaling.centres) == len(self.scaling.factors) == column_count)
        widths = [column_count, *(len(layer.biases) for layer in self.layers)]
        require([layer.weights.shape for layer in self.layers] == list(itertools.pairwise(widths)))
        require(widths[-1] == class_count)

    def importances(self, column_count: int) -> Array:
        reach = np.ones(len(self.layers[-1].biases))
        for layer in reversed(self.layers):
            reach = layer.weights**2 @ reach
        return shares(reach)


@kernel
def _run(
    columns: Floats,
    centres: Floats,
    factors: Floats,
    squash: np.float32,
    widths: Indexes,
    parameters: Floats,
    leak: np.float32,
    scores: Floats,
) -> None:
    # The spare lanes keep rows from sharing cache sets.
    inputs = np.zeros((widths.max() + 1, _BATCH + LANES // 2), np.float32)
    outputs = np.zeros_like(inputs)
    for start in range(0, columns.shape[1], _BATCH):
        size = min(_BATCH, columns.shape[1] - start)
        for column in range(len(columns)):
            source, centre, factor = columns[column, start:], centres[column], factors[column]
            for i in range(size):
                score = (source[i] - centre) * factor
                inputs[column, i] = score / (np.float32(1) + squash * abs(score))
        first = 0
        for layer in range(1, len(widths)):
            slope = leak if layer < len(widths) - 1 else np.float32(1)
            first = _layer(inputs, widths[layer - 1], parameters, first, slope, outputs, widths[layer], size)
            inputs, outputs = outputs, inputs
        for index in range(len(scores)):
            target = scores[index, start:]
            for i in range(size):
                target[i] = inputs[index, i]


@kernel
def _layer(
    inputs: Floats,
    fan_in: int,
    parameters: Floats,
    first: int,
    slope: np.float32,
    out: Floats,
    fan_out: int,
    size: int,
) -> int:
    """Two outputs at a time fill the processor's multipliers. Returns where the next layer's parameters start."""
    pitch, at = inputs.shape[1], np.uint64(first)
    for voxel in range(0, size, LANES):
        at = np.uint64(first)
        for unit in range(0, fan_out, 2):
            one, two = splat(parameters[at]), splat(parameters[at + np.uint64(1)])
            for source in range(fan_in):
                at += np.uint64(2)
                lanes = load(inputs, source * pitch + voxel)
                one = fma(lanes, splat(parameters[at]), one)
                two = fma(lanes, splat(parameters[at + np.uint64(1)]), two)
            at += np.uint64(2)
            store(out, unit * pitch + voxel, larger(one, fma(one, splat(slope), splat(0))))
            store(out, (unit + 1) * pitch + voxel, larger(two, fma(two, splat(slope), splat(0))))
    return int(at)
