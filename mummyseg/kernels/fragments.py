"""The loops of `split`: creases, distances, watershed basins and their contacts. All sums are whole numbers.

Steps are offsets in the flattened array, and callers leave the margin that they need.
"""

import numpy as np

from ..core.arrays import Array
from .compiled import inlined, kernel

SHUT = 254
"""The enclosure of a point through which every line is blocked."""
AREA, RIM, RIM_ENCLOSURE = range(3)
"""The columns of a contact's sums."""


@kernel
def enclosure(mask: Array, lines: Array, margin: tuple[int, int, int], out: Array) -> None:
    """For each empty voxel that shares a face with the mask, write 1 and its share of `SHUT`: that of the `lines`
    (line, step) through it that meet the mask on both sides."""
    (depth, height, width), solid, found = mask.shape, mask.ravel(), out.ravel()
    plane = height * width
    for z in range(margin[0], depth - margin[0]):
        for y in range(margin[1], height - margin[1]):
            for at in range(z * plane + y * width + margin[2], z * plane + (y + 1) * width - margin[2]):
                beside = solid[at - 1] | solid[at + 1] | solid[at - width] | solid[at + width]
                if solid[at] or not (beside | solid[at - plane] | solid[at + plane]):
                    continue
                blocked = 0
                for line in range(len(lines)):
                    ahead = behind = False
                    for step in range(lines.shape[1]):
                        ahead |= solid[np.uint64(at + lines[line, step])]
                        behind |= solid[np.uint64(at - lines[line, step])]
                    blocked += ahead & behind
                found[at] = 1 + blocked * SHUT // len(lines)


@kernel
def least_sums(values: Array, step: int, tolls: Array, out: Array) -> None:
    """One pass of a distance transform on flat arrays: the least of value plus toll, up to `len(tolls)` steps away."""
    for start in range(0, len(values), 4096):
        stop = min(start + 4096, len(values))
        out[start:stop] = values[start:stop]
        for index in range(len(tolls)):
            for shift in (-(index + 1) * step, (index + 1) * step):
                first, last, toll = max(start, -shift), min(stop, len(values) - shift), tolls[index]
                if first < last:
                    others, least = values[first + shift : last + shift], out[first:last]
                    for at in range(len(least)):
                        least[at] = min(least[at], np.uint16(others[at] + toll))


@kernel
def climb(heights: Array, classes: Array, steps: Array, lengths: Array) -> Array:
    """For each voxel of flat arrays, the peak that its steepest ascent within its class ends on, or 0 for class 0."""
    peaks = np.zeros(len(heights), np.int32)
    for at in range(len(heights)):
        if not classes[at]:
            continue
        best, steepest = at, -1.0
        for index in range(len(steps)):
            other = at + steps[index]
            slope = (heights[other] - heights[at]) / lengths[index]
            # Level ground drains towards later voxels.
            if classes[other] == classes[at] and slope > steepest and (slope > 0 or (slope == 0 and other > at)):
                best, steepest = other, slope
        peaks[at] = best
    for at in range(len(peaks)):
        peak = peaks[at]
        while peaks[peak] != peak:
            peak = peaks[peak]
        on = at
        while peaks[on] != peak:
            peaks[on], on = peak, peaks[on]
    return peaks


@kernel
def sum_contacts(
    numbers: Array, rims: Array, count: int, steps: Array, weights: Array
) -> tuple[Array, Array, Array, Array]:
    """Of the fragments 1 to `count`, within a margin of one voxel: their voxels and surfaces, and the (contact, 2)
    pairs with any higher number that they touch, with each pair's sums."""
    (depth, height, width), flat, rim = numbers.shape, numbers.ravel(), rims.ravel()
    voxels, surfaces = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    # Each fragment's contacts are a linked list of rows: the next row, the pair and the sums.
    first, rows, used = np.full(count + 1, -1), np.zeros((1024, 6), np.int64), 0
    for z in range(1, depth - 1):
        for y in range(1, height - 1):
            if len(rows) < used + width * len(steps):
                rows = np.concatenate((rows, np.zeros((len(rows) + width * len(steps), 6), np.int64)))
            for at in range((z * height + y) * width + 1, (z * height + y + 1) * width - 1):
                own = flat[at]
                if not own:
                    continue
                voxels[own] += 1
                for index in range(len(steps)):
                    other = at + steps[index]
                    if flat[other] != own:
                        surfaces[own] += weights[index]
                    if flat[other] > own:
                        row = _row_of(rows, first[own], flat[other])
                        if row < 0:
                            row, used = used, used + 1
                            rows[row, 0], rows[row, 1], rows[row, 2], first[own] = first[own], own, flat[other], row
                        rows[row, 3 + AREA] += weights[index]
                        if rim[at] and rim[other]:
                            rows[row, 3 + RIM] += weights[index]
                            rows[row, 3 + RIM_ENCLOSURE] += weights[index] * (min(rim[at], rim[other]) - 1)
    return voxels, surfaces, rows[:used, 1:3], rows[:used, 3:]


@inlined
def _row_of(rows: Array, row: int, other: int) -> int:
    while row >= 0 and rows[row, 2] != other:
        row = rows[row, 0]
    return row
