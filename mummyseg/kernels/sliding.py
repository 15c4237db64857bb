"""A weighted sum, minimum or maximum in a window that slides along z, then y, then x."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, flattened
from .compiled import LANES, fma, inlined, kernel, larger, load, smaller, splat, store, twinned

SUM, MINIMUM, MAXIMUM = range(3)


@twinned
def slide(volume: Array, taps: Sequence[Floats], operation: int, step: int, out: Floats | None) -> Floats:
    """Every `step`-th window that lies whole in the volume. A packed `out` can take them."""
    shape = [(side - len(weights)) // step + 1 for side, weights in zip(volume.shape, taps, strict=True)]
    filtered = np.empty(shape, np.float32) if out is None else out
    (_, height, width), (z_taps, y_taps, x_taps) = volume.shape, taps
    _slide(*flattened(volume), height, width, z_taps, y_taps, x_taps, operation, step, filtered)
    return filtered


@kernel
def _slide(
    source: Floats,
    dz: int,
    dy: int,
    height: int,
    width: int,
    z_taps: Floats,
    y_taps: Floats,
    x_taps: Floats,
    operation: int,
    step: int,
    out: Floats,
) -> None:
    """Slice by slice, so that what one axis hands to the next never leaves the processor's cache."""
    depth, rows, columns = out.shape
    wide = (width + 7) // 8 * 8  # Rows then start on whole vectors.
    along_z, along_y = np.empty(height * wide, np.float32), np.empty(rows * wide, np.float32)
    along_x, result = np.empty(width, np.float32), out.reshape(-1)
    zero, one = 0 * step, step // step  # Numba would compile the filter anew for each constant.
    for z in range(depth):
        plane, first, pitch = source, z * step * dz, dy
        if len(z_taps) > 1:
            _filter_rows(source, first, dy, dz, z_taps, operation, height, width, along_z, zero, wide)
            plane, first, pitch = along_z, zero, wide
        _filter_rows(plane, first, pitch * step, pitch, y_taps, operation, rows, width, along_y, zero, wide)
        if step == 1:
            _filter_rows(
                along_y, zero, wide, one, x_taps, operation, rows, columns, result, z * rows * columns, columns
            )
            continue
        for y in range(rows):
            _filter_rows(
                along_y, y * wide, zero, one, x_taps, operation, one, width - len(x_taps) + 1, along_x, zero, zero
            )
            for x in range(columns):
                out[z, y, x] = along_x[np.uint64(x * step)]


@kernel
def _filter_rows(
    source: Floats,
    first: int,
    pitch: int,
    stride: int,
    taps: Floats,
    operation: int,
    rows: int,
    width: int,
    out: Floats,
    to: int,
    to_pitch: int,
) -> None:
    """out[to + row * to_pitch + i] combines source[first + row * pitch + i + tap * stride] over all taps."""
    # Each call is compiled for its own operation.
    if operation == SUM:
        _combine_rows(source, first, pitch, stride, taps, SUM, rows, width, out, to, to_pitch)
    elif operation == MINIMUM:
        _combine_rows(source, first, pitch, stride, taps, MINIMUM, rows, width, out, to, to_pitch)
    else:
        _combine_rows(source, first, pitch, stride, taps, MAXIMUM, rows, width, out, to, to_pitch)


@inlined
def _combine_rows(
    source: Floats,
    first: int,
    pitch: int,
    stride: int,
    taps: Floats,
    operation: int,
    rows: int,
    width: int,
    out: Floats,
    to: int,
    to_pitch: int,
) -> None:
    for row in range(rows):
        start = first + row * pitch
        if width < LANES:
            for i in range(width):
                value = np.float32(0) if operation == SUM else source[start + i]
                for tap in range(len(taps)):
                    value = combine(operation, value, source[start + i + tap * stride], taps[tap])
                out[to + row * to_pitch + i] = value
            continue
        for run in range(0, width, LANES):
            i = min(run, width - LANES)  # The last run overlaps the one before.
            lanes = load(source, start + i)
            if operation == SUM:
                lanes = combine(SUM, splat(0), lanes, splat(taps[0]))
            for tap in range(1, len(taps)):
                lanes = combine(operation, lanes, load(source, start + i + tap * stride), splat(taps[np.uint64(tap)]))
            store(out, to + row * to_pitch + i, lanes)


@inlined
def combine(operation: int, so_far: Any, value: Any, weight: Any) -> Any:
    if operation == SUM:
        return fma(value, weight, so_far)
    return smaller(so_far, value) if operation == MINIMUM else larger(so_far, value)
