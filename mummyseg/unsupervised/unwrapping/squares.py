"""Maxima and minima over squares. Each pass doubles the reach, so a large square costs little more than a small one."""

import numpy as np

from ...core.arrays import Array


def grown(image: Array, side: int) -> Array:
    """The side is odd, and no value is negative."""
    padded = framed(image, side // 2, rows_below=1)
    flat = padded.ravel().view(np.uint8) if image.dtype == bool else padded.ravel()
    larger = np.bitwise_or if image.dtype == bool else np.maximum
    for stride in (padded.shape[1], 1):
        reach = 1
        while reach < side:
            step = min(reach, side - reach)
            flat, reach = larger(flat[: -step * stride], flat[step * stride :]), reach + step
    rows = flat[: len(image) * padded.shape[1]].reshape(len(image), -1)
    return np.ascontiguousarray(rows[:, : image.shape[1]].view(image.dtype))


def shrunk(mask: Array, side: int) -> Array:
    return ~grown(~mask, side)


def framed(image: Array, width: int, rows_below: int = 0) -> Array:
    """With zeros around it. On a mask, `np.pad` takes several times as long."""
    padded = np.zeros((len(image) + 2 * width + rows_below, image.shape[1] + 2 * width), image.dtype)
    padded[width : width + len(image), width : width + image.shape[1]] = image
    return padded


def box_around(mask: Array, margin: int = 0) -> tuple[slice, slice]:
    """The rows and the columns that hold its pixels, with a margin where there is room. Of an empty mask, all."""
    rows, columns = (
        slice(max(int(held.argmax()) - margin, 0), len(held) - int(held[::-1].argmax()) + margin)
        for held in map(np.asarray, (mask.any(axis=1), mask.any(axis=0)))
    )
    return rows, columns
