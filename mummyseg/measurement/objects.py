"""The connected objects of a label volume: found block by block, and joined across the borders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Box, Shape, as_shape
from ..imaging.volumes import mirror
from ..kernels.hulls import on_outlines, run_ends
from ..kernels.piece_sums import BOUND_COLUMNS, HALO, MOMENTS, SUM_COLUMNS, VOXELS, sum_surfaces, sum_voxels
from ..kernels.runs import number_linked, number_runs, paint_runs, runs_of
from .shapes import fewer_corners, shapes_of


@dataclass(frozen=True)
class Pieces:
    classes: Array
    sums: Array
    """(piece, column), as `piece_sums` names them."""
    bounds: Array
    """(piece, lowest or highest, column), likewise."""
    corners: Array
    """Rows of (piece, z, y, x), among which are the corners of each one's convex hull."""

    def __getitem__(self, is_chosen: Array) -> "Pieces":
        corners = self.corners[is_chosen[self.corners[:, 0]]]
        corners[:, 0] = (np.cumsum(is_chosen) - 1)[corners[:, 0]]
        return Pieces(self.classes[is_chosen], self.sums[is_chosen], self.bounds[is_chosen], corners)

    @classmethod
    def listed(cls, parts: Sequence["Pieces"]) -> "Pieces":
        whole = cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))
        starts = np.cumsum([0, *(len(each.classes) for each in parts[:-1])])
        whole.corners[:, 0] += np.repeat(starts, [len(each.corners) for each in parts])
        return whole

    def grouped(self, groups: Array) -> "Pieces":
        """`groups` count from 0, with none left out."""
        corners = np.column_stack([groups[self.corners[:, 0]], self.corners[:, 1:]]).astype(np.int32)
        whole = _blank(groups.max(initial=-1) + 1, fewer_corners(corners))
        whole.classes[groups] = self.classes
        np.add.at(whole.sums, groups, self.sums)
        np.minimum.at(whole.bounds[:, 0], groups, self.bounds[:, 0])
        np.maximum.at(whole.bounds[:, 1], groups, self.bounds[:, 1])
        return whole

    def by_class(self) -> "Pieces":
        """One for each class that is there."""
        return self.grouped(np.unique(self.classes, return_inverse=True)[1])

    def finished(self, steps: Array) -> "Objects":
        """For pieces that are whole. `steps` is (world axis, zyx)."""
        return Objects(self.classes, self.sums[:, :MOMENTS], self.bounds, shapes_of(self.sums, self.corners, steps))


def _blank(count: int, corners: Array) -> Pieces:
    bounds = np.tile(np.array([[np.inf], [-np.inf]]), (count, 1, BOUND_COLUMNS))
    return Pieces(np.zeros(count, np.uint16), np.zeros((count, SUM_COLUMNS)), bounds, corners)


@dataclass(frozen=True)
class Objects:
    """As `Pieces`."""

    classes: Array
    sums: Array
    bounds: Array
    shapes: Array
    """(object, column), as `shapes` names them."""

    def __getitem__(self, chosen: Array | slice) -> "Objects":
        return Objects(*(values[chosen] for values in vars(self).values()))

    @classmethod
    def listed(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass(frozen=True)
class CutPieces:
    pieces: Pieces
    seams: dict[tuple[int, Shape], Array]
    """By axis and corner of a plane that a neighbour also sees: the piece of each patch on that plane."""


@dataclass(frozen=True)
class BlockObjects:
    whole: Objects
    cut: CutPieces
    by_class: Pieces
    contacts: Array
    """The surface between classes, by their two roles."""


def halo_for(steps: Array) -> int:
    """What `objects_in` needs around a box."""
    return HALO * (1 + int(np.abs(_nearest_in_next_slice(steps)).max()))


def _nearest_in_next_slice(steps: Array) -> Array:
    """How far along y and x. Under a gantry tilt, thick slices lie several voxels to one side of each other."""
    return np.asarray(np.rint(np.linalg.lstsq(steps[:, 1:], -steps[:, 0])[0]), int)


def objects_in(classes: Array, grey: Array, box: Box, shape: Shape, steps: Array, roles: Array) -> BlockObjects:
    """`classes` has `halo_for(steps)` around the box, mirrored at the border. `steps` is (world axis, zyx), and
    `roles` sorts the classes into a few groups.

    Objects are joined by faces, edges or corners. Each block also looks at the first voxels of the next, so any two
    that touch lie in one window.
    """
    window = Box(box.start, box.grown((1, 1, 1)).stop).clipped(shape)
    seen = classes[window.inside(box.grown((halo_for(steps),) * 3))]
    runs, numbered, numbers, found = _connected(seen)
    present, kinds = np.unique(found, return_inverse=True)

    def corners(owners: Array, count: int) -> Array:
        ends = run_ends(runs, owners, count, window.shape, window.start)
        return np.asarray(ends[on_outlines(ends)])

    pieces = replace(_blank(len(found), corners(numbered, len(found))), classes=found)
    contacts = np.zeros((roles.max() + 1,) * 2)
    sum_voxels(numbers, grey, box.start, np.ascontiguousarray(steps), pieces.sums, pieces.bounds)
    _add_surfaces(classes, numbers, box, shape[0], steps, roles, pieces, contacts)
    seams, is_cut = {}, np.zeros(len(found), bool)
    for axis in range(3):
        for index, place in ((0, box.start[axis]), (-1, box.stop[axis])):
            if 0 < place < shape[axis]:
                plane: Any = (*[slice(None)] * axis, index)
                *_, patches, their_classes = _connected(seen[plane][None])
                owners = np.zeros(len(their_classes), np.uint32)
                owners[patches[0]] = numbers[plane]
                seams[axis, as_shape(place if at == axis else box.start[at] for at in range(3))] = owners
                is_cut[owners] = True
    places = np.cumsum(is_cut) - 1
    cut_seams = {key: places[owners] for key, owners in seams.items()}
    whole, cut = pieces[~is_cut & (pieces.sums[:, VOXELS] > 0)].finished(steps), pieces[is_cut]
    # Straight from the runs, since the corners of many specks would be slow to sort.
    by_class = replace(pieces, corners=pieces.corners[:0]).by_class()
    by_class = replace(by_class, corners=fewer_corners(corners(kinds[numbered], len(present))))
    return BlockObjects(
        whole, CutPieces(replace(cut, corners=fewer_corners(cut.corners)), cut_seams), by_class, contacts
    )


def _connected(classes: Array) -> tuple[Array, Array, Array, Array]:
    """The runs, each run's and each voxel's piece, from 0, and each piece's class."""
    runs, values = runs_of(np.ascontiguousarray(classes))
    row, plane = classes.shape[2] + 1, (classes.shape[1] + 1) * (classes.shape[2] + 1)
    pieces = number_runs(runs, values, np.array([row, plane - row, plane, plane + row]), True) - 1
    numbers, found = np.empty(classes.shape, np.uint32), np.zeros(pieces.max() + 1, np.uint16)
    paint_runs(runs, pieces, numbers)
    found[pieces] = values
    return runs, pieces, numbers, found


def _add_surfaces(
    classes: Array, numbers: Array, box: Box, depth: int, steps: Array, roles: Array, pieces: Pieces, contacts: Array
) -> None:
    halo, shift = halo_for(steps), _nearest_in_next_slice(steps)
    classes = np.array(classes, order="C", copy=True if shift.any() else None)
    # Mirrored slices must line up with their sources, or a cut through an object would count as its surface.
    for index, z in enumerate(range(box.start[0] - halo, box.stop[0] + halo)):
        if shift.any() and not 0 <= z < depth:
            classes[index] = np.roll(classes[index], shift * (z - mirror(np.array(z), depth)), (0, 1))
    between = np.column_stack([steps @ (1, *shift), steps[:, 1:]])
    faces = np.linalg.inv(between) * np.linalg.det(between)
    sum_surfaces(classes, halo, (int(shift[0]), int(shift[1])), numbers, faces @ faces.T, roles, pieces.sums, contacts)


def joined_objects(blocks: Sequence[CutPieces]) -> Pieces:
    """Those that their cut pieces make up."""
    starts = np.cumsum([0, *(len(block.pieces.classes) for block in blocks)])
    waiting: dict[tuple[int, Shape], Array] = {}
    links = [np.zeros((0, 2), np.int64)]
    for block, start in zip(blocks, starts, strict=False):
        for key, owners in block.seams.items():
            if key in waiting:
                links.append(np.column_stack([waiting.pop(key), owners + start]))
            else:
                waiting[key] = owners + start
    groups = number_linked(starts[-1], np.vstack(links)) - 1
    return Pieces.listed([block.pieces for block in blocks]).grouped(groups)
