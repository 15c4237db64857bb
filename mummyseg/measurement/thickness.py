"""Local thickness: the diameter of the largest sphere that holds a voxel and fits into its label.

After Hildebrand and Rüegsegger (1997). Small spheres are found among the voxels, and larger ones on ever coarser
grids, so that a block needs only a short halo on each. Lengths are in units of a voxel's shortest side.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, Floats
from ..core.geometry import Box, Shape, as_shape
from ..imaging.filters import correlate
from ..kernels.coarse_cells import CROSSED, cells_of_cells, cells_of_labels
from ..kernels.compiled import LANES
from ..kernels.nearest_outside import DISTANCE_SHIFT, FAR, MOVE_BITS, take_nearer
from ..kernels.spheres import fit_spheres, likely_centres, paint_spheres

P = dict(doubt=1,c0=1.25,cap=.6,nb=(0,1,3),c1=0,soft=1,steep=0.7, per=4.0, sigma=1.2, aniso=0.25, face=0, mode=3, reach=15, margin=0.3, share=0.025, wide=0.12, wm=0.3, add=0.04, cadd=0.0)
RADIUS, DOUBT, OWNER = 3, 4, 5
"""The columns of an array of spheres, after the centre's z, y and x in voxels."""
_MOST_MOVES = 30


@dataclass(frozen=True)
class Scale:
    """A grid of cells on which spheres of some range of sizes are found. The finest is that of the voxels."""

    voxel_frame: Array
    """As `kernels.spheres` takes it."""
    voxels: Shape
    """Of the whole volume."""
    level: int = 0

    @classmethod
    def of(cls, steps: Array, shape: Shape) -> Self:
        """`steps` is (world axis, zyx), in any unit."""
        frame = np.linalg.qr(steps[:, ::-1], "r")[::-1, ::-1]
        frame = frame * np.sign(np.diag(frame))[:, None]
        return cls(np.ascontiguousarray((frame / np.diag(frame).min()).round(6)), shape)

    @property
    def coarser(self) -> "Scale":
        return Scale(self.voxel_frame, self.voxels, self.level + 1)

    @property
    def finer(self) -> "Scale":
        return Scale(self.voxel_frame, self.voxels, self.level - 1)

    @cached_property
    def factors(self) -> Shape:
        """A cell's voxels along z, y and x. Short sides grow first, so that cells come close to cubes."""
        return as_shape(2 ** max(self.level - round(math.log2(side)), 0) for side in np.diag(self.voxel_frame))

    @property
    def shape(self) -> Shape:
        return self.cells_of(Box.of(self.voxels)).stop

    def cells_of(self, voxels: Box) -> Box:
        start, stop = np.floor_divide(voxels.start, self.factors), -(np.negative(voxels.stop) // self.factors)
        return Box(as_shape(start), as_shape(stop))

    @cached_property
    def frame(self) -> Array:
        return np.asarray(self.voxel_frame * self.factors)

    @cached_property
    def sides(self) -> Array:
        return np.diag(self.frame)

    @cached_property
    def reach(self) -> float:
        """How far distances are known. Among the voxels, where the halo costs most, it is shorter."""
        longest = _MOST_MOVES * self.sides.min()
        return float(longest if self.level else min(longest, P["reach"] * self.sides.max()))

    @property
    def radii(self) -> tuple[float, float]:
        """The range of its spheres, which overlaps that of the finer scale."""
        least = self.finer.radii[1] - 1.5 * self.sides.min() if self.level else 0.0
        return float(least), float(self.reach - self.sides.max())

    @cached_property
    def moves(self) -> Array:
        """(pass, move, zyx): to the nearest cell in each of the columns, rows and slices around, the nearest first."""
        moves = np.zeros((3, 2**MOVE_BITS, 3), np.int64)
        for axis in range(3):
            farthest = int(self.reach / self.sides[axis] + 0.5)
            moves[axis, 1 : 2 * farthest + 1, axis] = np.outer(np.arange(1, farthest + 1), (1, -1)).ravel()
            for later in range(axis + 1, 3):
                moves[axis, :, later] = np.rint(-moves[axis] @ self.frame[later] / self.sides[later])
        return moves

    @cached_property
    def halo(self) -> Shape:
        """In cells: what `spheres_in` needs around a box."""
        beyond = np.maximum(self.reach / P["per"] / self.sides, [len(taps) // 2 + 2 for taps in self.taps])
        return as_shape(np.abs(self.moves).max(axis=1).sum(axis=0) + beyond)

    @cached_property
    def taps(self) -> list[Floats]:
        """A blur that smooths a mask's steps away. It has no second moment, so it does not shrink what is curved."""
        taps = []
        for sigma in P["sigma"] * np.minimum(self.sides.max() / self.sides, 4) ** P["aniso"]:
            squares = np.arange(-int(3 * sigma + 0.5), int(3 * sigma + 0.5) + 1) ** 2.0
            bell = np.exp(-squares / (2 * sigma**2))
            bell *= 1 - squares * (bell @ squares) / (bell @ squares**2)
            taps.append((bell / bell.sum()).astype(np.float32))
        return taps


def coarsened(finer: Array, scale: Scale, shape: Shape) -> Array:
    """The `shape` of cells on a scale, from the labels or cells of the finer one. Those end with the volume, or else
    one later than the cells do."""
    factors, out = as_shape(np.floor_divide(scale.factors, scale.finer.factors)), np.empty(shape, np.uint32)
    lacking = np.multiply(shape, factors) + 1 - finer.shape
    padded = np.pad(finer, [(0, each) for each in lacking], "edge")
    (cells_of_labels if scale.level == 1 else cells_of_cells)(padded, factors, out)
    return out


def spheres_in(labels: Array, around: Box, box: Box, scale: Scale, wanted: Array) -> tuple[Array, list[int]]:
    """The (sphere, column) whose centres lie in a box, and the labels that have larger ones there.

    `labels` holds the box `around`: that with its halo, within the volume. On a coarse scale they are cells.
    `wanted` says by id which to measure.
    """
    found, deeper = [np.zeros((0, OWNER + 1))], []
    for label, part in _parts(labels, around, box, scale, wanted):
        own = labels[part.inside(around)]
        mask, inner = own == label, box.shared_with(part).moved(as_shape(-at for at in part.start))
        if mask.all():
            deeper.append(label)
            continue
        words = _nearest_outside(mask, scale)
        distances = np.sqrt(np.arange(FAR + 1) / FAR) * scale.reach
        if distances[words[inner.slices].max() >> DISTANCE_SHIFT] >= scale.radii[1]:
            deeper.append(label)
        centres = likely_centres(words, inner.start, inner.stop, part.start, scale.frame, distances, *scale.radii, float(P["steep"]), float(P["per"]), scale.moves, float(P["c0"]), float(P["c1"]))
        if len(centres):
            spheres = _fitted(words, mask, own, centres, part.start, scale)
            found.append(np.column_stack([spheres, np.full(len(spheres), label)]))
    return np.concatenate(found), deeper


def _parts(labels: Array, around: Box, box: Box, scale: Scale, wanted: Array) -> Iterator[tuple[int, Box]]:
    """Each wanted label that may lie in the box, and a part of `around` that holds all of it with a rim."""
    ids = np.flatnonzero(wanted).tolist()
    if len(ids) == 1:
        mask = labels == ids[0]
        spans = [np.flatnonzero(each) for each in (mask.any(axis=(1, 2)), *(mask.any(axis=0).any(axis=a) for a in (1, 0)))]
        extents = {ids[0]: [slice(each[0], each[-1] + 1) for each in spans] if len(spans[0]) else None}
    else:
        numbers = np.where(labels < CROSSED, labels + 1, 0) if scale.level else labels + np.uint32(1)
        extents = dict(enumerate(ndimage.find_objects(numbers, ids[-1] + 1)))
    rim = as_shape(1 + np.tril(np.abs(scale.moves).max(axis=1).T, -1).sum(axis=1))
    for label, slices in extents.items():
        if slices and wanted[label]:
            extent = Box(as_shape(each.start for each in slices), as_shape(each.stop for each in slices))
            if (extent := extent.moved(around.start)).shared_with(box).size:
                yield label, extent.grown(rim).shared_with(around)


def _nearest_outside(mask: Array, scale: Scale) -> Array:
    """Distances run to a cell's faces."""
    words = mask * np.uint32(FAR << DISTANCE_SHIFT)
    spare = np.empty_like(words)
    for axis in (2, 1, 0):
        moves = scale.moves[axis, : 1 + np.count_nonzero(scale.moves[axis, :, axis])]
        shares = np.maximum(np.abs(moves[:, axis]) - P["face"], 0) * scale.sides[axis] / scale.reach
        squares = np.minimum(np.ceil(FAR * shares**2), FAR).astype(np.int64)
        costs = squares << DISTANCE_SHIFT | np.arange(len(moves)) << MOVE_BITS * axis
        take_nearer(words, moves, costs.astype(np.uint32), spare)
        words, spare = spare, words
    return words


def _fitted(words: Array, mask: Array, cells: Array, centres: Array, origin: Shape, scale: Scale) -> Array:
    field = np.zeros((0, 0, 0), np.float32)
    if scale.level:
        cells = np.ascontiguousarray(cells)
    else:
        padded = np.pad(mask.view(np.uint8), [(len(taps) // 2,) * 2 for taps in scale.taps], "edge")
        field, cells = correlate(padded, scale.taps), np.zeros((0, 0, 0), np.uint32)
    outermost = (np.array([(0, 0, 0), np.subtract(scale.voxels, 1)]) + 0.5) / scale.factors - 0.5
    spheres = np.empty((len(centres), OWNER))
    fit_spheres(words, scale.moves, centres, field, cells, scale.frame, outermost - origin, spheres, np.array([e for e in __import__("itertools").product((-1,0,1),repeat=3) if np.abs(e).sum() in P["nb"]]), float(P["soft"]), float(P["cap"]))
    spheres[:, :RADIUS] = (spheres[:, :RADIUS] + (centres + origin) + 0.5) * scale.factors - 0.5
    spheres[:, RADIUS] += P["cadd"] if scale.level else P["add"]
    return spheres


def painted(spheres, box, scale):
    radii = spheres[:, RADIUS]
    covers = np.column_stack([radii * (1 + P["share"]) + P["margin"], radii * (1 + P["wide"]) + P["wm"] * scale.sides.max()])
    covers = np.maximum.accumulate(covers, axis=1)
    q = np.maximum(np.rint(radii * 128), 64)
    q = np.where(spheres[:, DOUBT] * P["doubt"], 2 * np.rint(q / 2) + 1, 2 * q)
    out = np.zeros(box.grown((0, 0, LANES)).shape, np.float32)
    paint_spheres(np.ascontiguousarray(spheres[:, :RADIUS]), covers, np.column_stack([q + 2**22, q]), scale.frame, box.start, out)
    o = out[:, :, LANES:-LANES].astype(np.int32)
    low = o & 2**22 - 1
    return o & 2**22 | np.where(low & 1, low - 1, low >> 1)
