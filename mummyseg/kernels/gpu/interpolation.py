"""Reading a level's columns at the voxels of a finer tile."""

from typing import Any

import cupy
from numba import cuda

from ...arrays import Floats, Indexes
from ..interpolation import Neighbours, SlabFiller, VoxelFiller, blended
from .launch import gpu_helper, gpu_kernel, launch


def slab_filler(values: Floats, neighbours: Neighbours, columns: Indexes) -> SlabFiller:
    def fill(first: int, out: Floats) -> None:
        if neighbours:
            z, y, x = neighbours
            launch(_fill_slab, out.shape[1:], values, *z, *y, *x, columns, first, out)
        else:
            launch(_copy_slab, out.shape[1:], values, columns, first, out)

    return fill


def voxel_filler(values: Floats, neighbours: Neighbours) -> VoxelFiller:
    def fill(voxels: Indexes, coordinates: Indexes, out: Floats) -> None:
        if neighbours:
            z, y, x = neighbours
            launch(_fill_voxels, voxels.shape, values, *z, *y, *x, coordinates, out)
        else:
            cupy.take(values.reshape(len(values), -1), voxels, axis=1, out=out)

    return fill


@gpu_kernel
def _copy_slab(values: Floats, columns: Indexes, first: int, out: Floats) -> None:
    x, y, z = cuda.grid(3)
    if y < out.shape[2] and x < out.shape[3]:
        for index in range(len(columns)):
            out[index, z, y, x] = values[columns[index], first + z, y, x]


@gpu_kernel
def _fill_slab(
    values: Floats,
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
        k, j, i = z_before[first + z], y_before[y], x_before[x]
        wz, wy, wx = z_weights[first + z], y_weights[y], x_weights[x]
        for index in range(len(columns)):
            out[index, z, y, x] = blended(_corners(values[columns[index]], k, j, i), wz, wy, wx)


@gpu_kernel
def _fill_voxels(
    values: Floats,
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
        k, j, i = z_before[z], y_before[y], x_before[x]
        wz, wy, wx = z_weights[z], y_weights[y], x_weights[x]
        for column in range(len(out)):
            out[column, voxel] = blended(_corners(values[column], k, j, i), wz, wy, wx)


@gpu_helper
def _corners(volume: Floats, z: int, y: int, x: int) -> tuple[Any, ...]:
    a, b, c, d = volume[z, y], volume[z, y + 1], volume[z + 1, y], volume[z + 1, y + 1]
    return a[x], a[x + 1], b[x], b[x + 1], c[x], c[x + 1], d[x], d[x + 1]
