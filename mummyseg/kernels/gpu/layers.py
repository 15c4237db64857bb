"""Running fully connected layers, with a thread for each voxel.

Not by cuBLAS, which may sum in another order for another number of voxels, so that block borders would show.
"""

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Floats
from ..layers import GPU_GROUP, NARROW, Layers, activated, scaled, weighed_in
from .launch import gpu_kernel, launch

_FIRST, _SECOND = NARROW
# Voxels for each thread, which share each weight that it loads.
_RUN = 4
_FIRST_SUMS, _SECOND_SUMS = _FIRST * _RUN, _SECOND * _RUN


def run_layers(columns: Floats, layers: Layers, scores: Floats) -> None:
    if not layers.narrow:
        return _layer_by_layer(columns, layers, scores)
    scaling = layers.centres, layers.factors, layers.squash
    return launch(
        _narrow_layers, (-(-columns.shape[1] // _RUN),), columns, *scaling, *layers.narrow, layers.leak, scores
    )


def _layer_by_layer(columns: Floats, layers: Layers, scores: Floats) -> None:
    """In batches whose widest layer is no larger than `columns`."""
    voxels = columns.shape[1]
    batch = columns.size // int(layers.widths.max()) + 1
    for start in range(0, voxels, batch):
        size = min(batch, voxels - start)
        values = cupy.empty((len(columns), size), np.float32)
        launch(_scale, (size,), columns, start, layers.centres, layers.factors, layers.squash, values)
        for weights, width in zip(layers.in_gpu_groups[:-1], layers.widths[1:].tolist(), strict=False):
            inputs, values = values, cupy.empty((width, size), np.float32)
            launch(_layer, (size,), inputs, weights, layers.leak, 0, values)
        launch(_layer, (size,), values, layers.in_gpu_groups[-1], np.float32(1), start, scores)


@gpu_kernel
def _scale(columns: Floats, start: int, centres: Floats, factors: Floats, squash: float, out: Floats) -> None:
    i = cuda.grid(1)
    if i < out.shape[1]:
        for column in range(len(out)):
            out[column, i] = scaled(columns[column, start + i], centres[column], factors[column], squash)


@gpu_kernel
def _layer(inputs: Floats, weights: Floats, slope: float, start: int, out: Floats) -> None:
    """A group's sums stay in registers, so that each input is loaded once for all of them."""
    i, sums = cuda.grid(1), cuda.local.array(GPU_GROUP, np.float32)
    if i >= inputs.shape[1]:
        return
    for group in range(len(weights)):
        for unit in range(GPU_GROUP):
            sums[unit] = weights[group, 0, unit]
        for source in range(len(inputs)):
            value = inputs[source, i]
            for unit in range(GPU_GROUP):
                sums[unit] = weighed_in(sums[unit], value, weights[group, source + 1, unit])
        for unit in range(GPU_GROUP):
            if group * GPU_GROUP + unit < len(out):
                out[group * GPU_GROUP + unit, start + i] = activated(sums[unit], slope, np.float32(0))


@gpu_kernel
def _narrow_layers(
    columns: Floats,
    centres: Floats,
    factors: Floats,
    squash: float,
    into_first: Floats,
    into_second: Floats,
    into_scores: Floats,
    leak: float,
    scores: Floats,
) -> None:
    """Loops of fixed length unroll, so the hidden layers stay in registers and never travel to memory."""
    i, voxels = cuda.grid(1), columns.shape[1]
    first, second = cuda.local.array(_FIRST_SUMS, np.float32), cuda.local.array(_SECOND_SUMS, np.float32)
    apart, zero = (voxels + _RUN - 1) // _RUN, np.float32(0)
    if i >= apart:
        return
    for unit in range(_FIRST):
        for k in range(_RUN):
            first[unit * _RUN + k] = into_first[unit]
    for column in range(len(columns)):
        for k in range(_RUN):
            value = columns[column, np.uint64(min(i + k * apart, voxels - 1))]
            value = scaled(value, centres[column], factors[column], squash)
            for unit in range(_FIRST):
                weight = into_first[np.uint64((column + 1) * _FIRST + unit)]
                first[unit * _RUN + k] = weighed_in(first[unit * _RUN + k], value, weight)
    for unit in range(_SECOND):
        for k in range(_RUN):
            second[unit * _RUN + k] = into_second[unit]
    for source in range(_FIRST):
        for k in range(_RUN):
            value = activated(first[source * _RUN + k], leak, zero)
            for unit in range(_SECOND):
                weight = into_second[(source + 1) * _SECOND + unit]
                second[unit * _RUN + k] = weighed_in(second[unit * _RUN + k], value, weight)
    for index in range(len(scores)):
        for k in range(_RUN):
            total = into_scores[index]
            for source in range(_SECOND):
                weight = into_scores[np.uint64((source + 1) * len(scores) + index)]
                total = weighed_in(total, activated(second[source * _RUN + k], leak, zero), weight)
            if i + k * apart < voxels:
                scores[index, i + k * apart] = total
