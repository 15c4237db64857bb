"""The connected objects of a label volume: found block by block, and joined across the borders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Box, Shape, as_shape
from ..imaging.volumes import mirror
from ..kernels.piece_sums import BOUND_COLUMNS, HALO, SUM_COLUMNS, VOXELS, sum_surfaces, sum_voxels
from ..kernels.runs import number_linked, number_runs, paint_runs, runs_of


@dataclass(frozen=True)
class Pieces:
    classes: Array
    sums: Array
    """(piece, column), as `piece_sums` names them."""
    bounds: Array
    """(piece, lowest or highest, column), likewise."""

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
    bounds = np.tile(np.array([[np.inf], [-np.inf]]), (count, 1, BOUND_COLUMNS))
    return Pieces(np.zeros(count, np.uint8), np.zeros((count, SUM_COLUMNS)), bounds)


@dataclass(frozen=True)
class BlockObjects:
    whole: Pieces
    cut: Pieces
    seams: dict[tuple[int, Shape], Array]
    """By axis and corner of a plane that a neighbour also sees: the cut piece of each patch on that plane."""
    contacts: Array


def halo_for(steps: Array) -> int:
    """What `objects_in` needs around a box."""
    return HALO * (1 + int(np.abs(_nearest_in_next_slice(steps)).max()))


def _nearest_in_next_slice(steps: Array) -> Array:
    """How far along y and x. Under a gantry tilt, thick slices lie several voxels to one side of each other."""
    return np.asarray(np.rint(np.linalg.lstsq(steps[:, 1:], -steps[:, 0])[0]), int)


def objects_in(classes: Array, grey: Array, box: Box, shape: Shape, steps: Array, class_count: int) -> BlockObjects:
    """`classes` has `halo_for(steps)` around the box, mirrored at the border. `steps` is (world axis, zyx).

    Objects are joined by faces, edges or corners. Each block also looks at the first voxels of the next, so any two
    that touch lie in one window.
    """
    window = Box(box.start, box.grown((1, 1, 1)).stop).clipped(shape)
    seen = classes[window.inside(box.grown((halo_for(steps),) * 3))]
    numbers, found = _connected(seen)
    pieces, contacts = replace(_blank(len(found)), classes=found), np.zeros((class_count, class_count))
    sum_voxels(numbers, grey, box.start, np.ascontiguousarray(steps), pieces.sums, pieces.bounds)
    _add_surfaces(classes, numbers, box, shape[0], steps, pieces, contacts)
    seams, is_cut = {}, np.zeros(len(found), bool)
    for axis in range(3):
        for index, place in ((0, box.start[axis]), (-1, box.stop[axis])):
            if 0 < place < shape[axis]:
                plane: Any = (*[slice(None)] * axis, index)
                patches, their_classes = _connected(seen[plane][None])
                owners = np.zeros(len(their_classes), np.uint32)
                owners[patches[0]] = numbers[plane]
                seams[axis, as_shape(place if at == axis else box.start[at] for at in range(3))] = owners
                is_cut[owners] = True
    places = np.cumsum(is_cut) - 1
    cut_seams = {key: places[owners] for key, owners in seams.items()}
    return BlockObjects(pieces[~is_cut & (pieces.sums[:, VOXELS] > 0)], pieces[is_cut], cut_seams, contacts)


def _connected(classes: Array) -> tuple[Array, Array]:
    """Each voxel's piece, from 0, and each piece's class."""
    runs, values = runs_of(np.ascontiguousarray(classes))
    row, plane = classes.shape[2] + 1, (classes.shape[1] + 1) * (classes.shape[2] + 1)
    pieces = number_runs(runs, values, np.array([row, plane - row, plane, plane + row]), True) - 1
    numbers, found = np.empty(classes.shape, np.uint32), np.zeros(pieces.max() + 1, np.uint8)
    paint_runs(runs, pieces, numbers)
    found[pieces] = values
    return numbers, found


def _add_surfaces(
    classes: Array, numbers: Array, box: Box, depth: int, steps: Array, pieces: Pieces, contacts: Array
) -> None:
    halo, shift = halo_for(steps), _nearest_in_next_slice(steps)
    classes = np.array(classes, order="C", copy=True if shift.any() else None)
    # Mirrored slices must line up with their sources, or a cut through an object would count as its surface.
    for index, z in enumerate(range(box.start[0] - halo, box.stop[0] + halo)):
        if shift.any() and not 0 <= z < depth:
            classes[index] = np.roll(classes[index], shift * (z - mirror(np.array(z), depth)), (0, 1))
    between = np.column_stack([steps @ (1, *shift), steps[:, 1:]])
    faces = np.linalg.inv(between) * np.linalg.det(between)
    sum_surfaces(classes, halo, (int(shift[0]), int(shift[1])), numbers, faces @ faces.T, pieces.sums, contacts)


def joined_objects(blocks: Sequence[BlockObjects]) -> Pieces:
    """Those that their cut pieces make up."""
    starts = np.cumsum([0, *(len(block.cut.classes) for block in blocks)])
    waiting: dict[tuple[int, Shape], Array] = {}
    links = [np.zeros((0, 2), np.int64)]
    for block, start in zip(blocks, starts, strict=False):
        for key, owners in block.seams.items():
            if key in waiting:
                links.append(np.column_stack([waiting.pop(key), owners + start]))
            else:
                waiting[key] = owners + start
    groups = number_linked(starts[-1], np.vstack(links)) - 1
    return Pieces.listed([block.cut for block in blocks]).grouped(groups, groups.max(initial=-1) + 1)
