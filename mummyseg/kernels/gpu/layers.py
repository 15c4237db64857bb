"""Running fully connected layers, with a thread for each voxel.

Not by cuBLAS, which may sum in another order for another number of voxels, so that block borders would show.
"""

import cupy
import numpy as np
from numba import cuda

from ...arrays import Floats
from ..layers import GPU_GROUP, Layers, activated, scaled, weighed_in
from .launch import gpu_kernel, launch


def run_layers(columns: Floats, layers: Layers, scores: Floats) -> None:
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
