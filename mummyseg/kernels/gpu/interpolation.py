"""Reading a level's columns at the voxels of a finer tile."""

from typing import Any

import cupy
import numpy as np
from numba import cuda

from ...core.arrays import Floats, Indexes
from ..interpolation import Neighbours, SlabFiller, VoxelFiller, blended
from .launch import gpu_helper, gpu_kernel, launch


def slab_filler(values: Floats, neighbours: Neighbours, columns: Indexes) -> SlabFiller:
    def fill(first: int, out: Floats) -> None:
        if neighbours:
            z, y, x = neighbours
            launch(_fill_slab, out.shape[1:], *_flat(values), *z, *y, *x, columns, first, out)
        else:
            launch(_copy_slab, out.shape[1:], values, columns, first, out)

    return fill


def voxel_filler(values: Floats, neighbours: Neighbours) -> VoxelFiller:
    def fill(voxels: Indexes, coordinates: Indexes, out: Floats) -> None:
        if neighbours:
            z, y, x = neighbours
            launch(_fill_voxels, voxels.shape, *_flat(values), *z, *y, *x, coordinates, out)
        else:
            cupy.take(values.reshape(len(values), -1), voxels, axis=1, out=out)

    return fill


def _flat(values: Floats) -> tuple[Floats, int, int, int]:
    """With the steps from one column, slice and row to the next."""
    _, depth, height, width = values.shape
    return values.ravel(), depth * height * width, height * width, width


@gpu_kernel
def _copy_slab(values: Floats, columns: Indexes, first: int, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        for index in range(len(columns)):
            out[index, z, y, x] = values[columns[index], first + z, y, x]


@gpu_kernel
def _fill_slab(
    values: Floats,
    size: int,
    dz: int,
    dy: int,
    z_before: Indexes,
    z_weights: Floats,
    y_before: Indexes,
    y_weights: Floats,
    x_before: Indexes,
    x_weights: Floats,
    columns: Indexes,
    first: int,
    out: Floats,
) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        at = z_before[first + z] * dz + y_before[y] * dy + x_before[x]
        wz, wy, wx = z_weights[first + z], y_weights[y], x_weights[x]
        for index in range(len(columns)):
            out[index, z, y, x] = blended(_corners(values, at + columns[index] * size, dz, dy), wz, wy, wx)


@gpu_kernel
def _fill_voxels(
    values: Floats,
    size: int,
    dz: int,
    dy: int,
    z_before: Indexes,
    z_weights: Floats,
    y_before: Indexes,
    y_weights: Floats,
    x_before: Indexes,
    x_weights: Floats,
    coordinates: Indexes,
    out: Floats,
) -> None:
    voxel = cuda.grid(1)
    if voxel < out.shape[1]:
        z, y, x = coordinates[0, voxel], coordinates[1, voxel], coordinates[2, voxel]
        at = z_before[z] * dz + y_before[y] * dy + x_before[x]
        wz, wy, wx = z_weights[z], y_weights[y], x_weights[x]
        for column in range(len(out)):
            out[column, voxel] = blended(_corners(values, at + column * size, dz, dy), wz, wy, wx)


@gpu_helper
def _corners(values: Floats, at: int, dz: int, dy: int) -> tuple[Any, ...]:
    a, b, c, d = np.uint64(at), np.uint64(at + dy), np.uint64(at + dz), np.uint64(at + dz + dy)
    one = np.uint64(1)
    return (
        values[a],
        values[a + one],
        values[b],
        values[b + one],
        values[c],
        values[c + one],
        values[d],
        values[d + one],
    )
