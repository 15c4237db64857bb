"""Fully connected layers as arrays."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from ..core.arrays import Array, Floats, packed
from ..core.records import Matrix, Record, Vector
from ..kernels.decisions import softmax
from ..kernels.descent import scale_rows
from ..kernels.layers import Layers, run_layers
from .base import Classifier, require, shares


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
        scores = np.empty(features.shape, np.float32)
        scale_rows(packed(features, np.float32), self.centres, self.factors, np.float32(self.squash), scores)
        return scores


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
    def _layers(self) -> Layers:
        scaling, matrices = self.scaling, [np.vstack([layer.biases, layer.weights]) for layer in self.layers]
        return Layers(scaling.centres, scaling.factors, np.float32(scaling.squash), matrices, np.float32(self.leak))

    def probabilities(self, columns: Floats) -> Floats:
        return softmax(self.scores(columns))

    def scores(self, columns: Floats) -> Floats:
        scores = np.empty((len(self.layers[-1].biases), columns.shape[1]), np.float32, like=columns)
        run_layers(columns, self._layers, scores)
        return scores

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

    def shifted(self, shifts: Array) -> Classifier:
        *hidden, last = self.layers
        return self.replaced(layers=(*hidden, last.replaced(biases=last.biases + shifts)))
