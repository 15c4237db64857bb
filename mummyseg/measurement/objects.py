"""The connected objects of a label volume: found block by block, and joined across the borders."""

from collections.abc import Sequence
from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import sparse

from ..core.arrays import Array
from ..core.geometry import Box, Shape, as_shape
from ..kernels.region_sums import CENTRE, HALO, SUM_COLUMNS, VOXELS, sum_regions


@dataclass(frozen=True)
class Pieces:
    classes: Array
    sums: Array
    """(piece, column), as `region_sums` names them."""
    bounds: Array
    """(piece, first or last, axis)"""

    def __getitem__(self, chosen: Array) -> "Pieces":
        return Pieces(self.classes[chosen], self.sums[chosen], self.bounds[chosen])

    @classmethod
    def listed(cls, parts: Sequence["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(*((each.classes, each.sums, each.bounds) for each in parts), strict=True)))

    def grouped(self, groups: Array, count: int) -> "Pieces":
        whole = _blank(count)
        whole.classes[groups] = self.classes
        np.add.at(whole.sums, groups, self.sums)
        np.minimum.at(whole.bounds[:, 0], groups, self.bounds[:, 0])
        np.maximum.at(whole.bounds[:, 1], groups, self.bounds[:, 1])
        return whole


def _blank(count: int) -> Pieces:
    bounds = np.tile(np.array([[2**30], [-(2**30)]], np.int32), (count, 1, 3))
    return Pieces(np.zeros(count, np.uint8), np.zeros((count, SUM_COLUMNS)), bounds)


@dataclass(frozen=True)
class BlockObjects:
    whole: Pieces
    cut: Pieces
    seams: dict[tuple[int, Shape], Array]
    """By axis and corner of a plane that a neighbour also sees: the cut piece of each patch on that plane."""
    contacts: Array


def objects_in(classes: Array, grey: Array, box: Box, shape: Shape, sides: Array, class_count: int) -> BlockObjects:
    """`classes` has `HALO` around the box. Objects are joined by faces, edges or corners.

    Each block also looks at the first voxels of the next, so any two that touch lie in one window.
    """
    window = Box(box.start, box.grown((1, 1, 1)).stop).clipped(shape)
    seen = np.ascontiguousarray(classes[window.inside(box.grown((HALO,) * 3))]) + np.uint8(1)
    numbers, count = cc3d.connected_components(seen, connectivity=26, out_dtype=np.uint32, return_N=True)
    pieces, contacts = _blank(count + 1), np.zeros((class_count, class_count))
    pieces.classes[numbers] = seen - np.uint8(1)
    sum_regions(np.ascontiguousarray(classes), numbers, grey, sides, pieces.sums, pieces.bounds, contacts)
    pieces.bounds[:] += np.array(box.start, np.int32)
    pieces.sums[:, CENTRE:] += pieces.sums[:, [VOXELS]] * box.start
    seams, is_cut = {}, np.zeros(count + 1, bool)
    for axis in range(3):
        for index, place in ((0, box.start[axis]), (-1, box.stop[axis])):
            if 0 < place < shape[axis]:
                patches = cc3d.connected_components(seen.take(index, axis), connectivity=8)
                owners = np.zeros(int(patches.max()) + 1, np.uint32)
                owners[patches] = numbers.take(index, axis)
                seams[axis, as_shape(place if at == axis else box.start[at] for at in range(3))] = owners[1:]
                is_cut[owners[1:]] = True
    places = np.cumsum(is_cut) - 1
    cut_seams = {key: places[owners] for key, owners in seams.items()}
    return BlockObjects(pieces[~is_cut & (pieces.sums[:, VOXELS] > 0)], pieces[is_cut], cut_seams, contacts)


def joined_objects(blocks: Sequence[BlockObjects]) -> Pieces:
    """Those that their cut pieces make up."""
    starts = np.cumsum([0, *(len(block.cut.classes) for block in blocks)])
    waiting: dict[tuple[int, Shape], Array] = {}
    links = [np.zeros((2, 0), np.int64)]
    for block, start in zip(blocks, starts, strict=False):
        for key, owners in block.seams.items():
            if key in waiting:
                links.append(np.stack([waiting.pop(key), owners + start]))
            else:
                waiting[key] = owners + start
    ends = np.hstack(links)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (starts[-1],) * 2)
    count, groups = sparse.csgraph.connected_components(graph, directed=False)
    return Pieces.listed([block.cut for block in blocks]).grouped(groups, count)
