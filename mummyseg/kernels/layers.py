"""Running fully connected layers over voxels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Floats, Indexes
from .compiled import LANES, fma, inlined, kernel, larger, load, splat, store, twinned

_BATCH = 8 * LANES
GPU_GROUP = 8
# The widest hidden layers that fit a GPU's registers. The shortcut's student is no wider by default.
NARROW = 24, 16


@dataclass(frozen=True)
class Layers:
    """The arrays of `Network`, and the forms in which the kernels read them."""

    centres: Floats
    factors: Floats
    squash: np.float32
    matrices: Sequence[Floats]
    """For each layer, a row of biases above the weights (input, output)."""
    leak: np.float32

    @cached_property
    def widths(self) -> Indexes:
        return np.array([len(self.centres), *(matrix.shape[1] for matrix in self.matrices)])

    @cached_property
    def in_pairs(self) -> Floats:
        return np.concatenate([_grouped(matrix, 2).ravel() for matrix in self.matrices])

    @cached_property
    def in_gpu_groups(self) -> list[Floats]:
        return [_grouped(matrix, GPU_GROUP) for matrix in self.matrices]

    @cached_property
    def narrow(self) -> list[Floats] | None:
        """The matrices, padded with idle units to hidden layers of just the widths `NARROW`, if they fit."""
        if len(self.matrices) != len(NARROW) + 1 or (self.widths[1:-1] > NARROW).any():
            return None
        spare = [0, *(NARROW - self.widths[1:-1]), 0]
        return [np.pad(each, ((0, spare[at]), (0, spare[at + 1]))).ravel() for at, each in enumerate(self.matrices)]


def _grouped(matrix: Floats, size: int) -> Floats:
    """(group of outputs, row, output in the group)"""
    padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % size)))
    return padded.reshape(len(matrix), -1, size).transpose(1, 0, 2)


@twinned
def run_layers(columns: Floats, layers: Layers, scores: Floats) -> None:
    _run(columns, layers.centres, layers.factors, layers.squash, layers.widths, layers.in_pairs, layers.leak, scores)


@inlined
def scaled(value: Any, centre: Any, factor: Any, squash: Any) -> Any:
    score = (value - centre) * factor
    return score / (np.float32(1) + squash * abs(score))


@inlined
def weighed_in(total: Any, value: Any, weight: Any) -> Any:
    return fma(value, weight, total)


@inlined
def activated(total: Any, slope: Any, zero: Any) -> Any:
    return larger(total, fma(total, slope, zero))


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
                inputs[column, i] = scaled(source[i], centre, factor, squash)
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
                one = weighed_in(one, lanes, splat(parameters[at]))
                two = weighed_in(two, lanes, splat(parameters[at + np.uint64(1)]))
            at += np.uint64(2)
            store(out, unit * pitch + voxel, activated(one, splat(slope), splat(0)))
            store(out, (unit + 1) * pitch + voxel, activated(two, splat(slope), splat(0)))
    return int(at)
