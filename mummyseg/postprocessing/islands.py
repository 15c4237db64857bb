"""Removing small islands and filling small holes, with the same result wherever blocks are cut."""

from dataclasses import dataclass

import cc3d
import numpy as np
from pydantic import Field

from ..core.arrays import Array, Indexes
from ..core.geometry import Box, as_shape
from ..core.records import Record
from ..imaging.volumes import Sliceable
from ..kernels.compiled import kernel

# Anything longer is kept, whatever its volume. That bounds how far a block must look.
LONGEST_ISLAND = 256
_HALO = 12
_PART = (128, 256, 256)


class Islands(Record):
    """A piece is a set of voxels of one label, joined by faces, edges or corners.

    A small piece takes the label with which it shares most faces, the lowest on a tie.
    """

    islands: int = Field(default=0, ge=0)
    """Pieces of fewer voxels go."""
    holes: int = Field(default=0, ge=0)
    """Pieces of fewer voxels go if one label encloses them."""

    def clean(self, labels: Sliceable, box: Box) -> Array:
        """`box` of the cleaned volume."""
        cleaned = np.array(labels[box.slices])
        for part in box.split_evenly(_PART):
            pieces = _Pieces.around(labels, part, _HALO)
            own = pieces.numbers[part.inside(pieces.window)]
            small = np.flatnonzero(
                np.bincount(own.ravel(), minlength=len(pieces.sizes)).astype(bool) & self._may_go(pieces)
            )
            new_labels = np.full(len(pieces.sizes), -1, np.int32)
            new_labels[small] = self._verdicts(pieces, small)
            for number in small[pieces.is_cut[small]]:
                new_labels[number] = self._follow(labels, pieces, number)
            replaced = new_labels[own]
            np.copyto(cleaned[part.inside(box)], replaced, "unsafe", replaced >= 0)
        return cleaned

    def _may_go(self, pieces: "_Pieces") -> Array:
        longest = (pieces.stops - pieces.starts).max(axis=1)
        return np.asarray((pieces.sizes < max(self.islands, self.holes)) & (longest <= LONGEST_ISLAND))

    def _follow(self, labels: Sliceable, pieces: "_Pieces", number: int) -> int:
        """Widen the view of a piece that the window cuts, until it is whole or too large."""
        seed = pieces.voxel_of(number)
        while pieces.is_cut[number]:
            seen = pieces.box_of(number)
            pieces = _Pieces.around(labels, seen, max(_HALO, min(max(seen.shape), 64)))
            number = pieces.numbers[seed.inside(pieces.window)].item()
            if not self._may_go(pieces)[number]:
                return -1
        return int(self._verdicts(pieces, np.array([number]))[0])

    def _verdicts(self, pieces: "_Pieces", chosen: Indexes) -> Indexes:
        """The new label of each chosen piece, or -1 if it stays."""
        ids = np.flatnonzero(np.bincount(pieces.labels.ravel()))
        rows, columns = np.full(len(pieces.sizes), -1), np.zeros(ids[-1] + 1, np.int64)
        rows[chosen], columns[ids] = np.arange(len(chosen)), np.arange(len(ids))
        faces = np.zeros((len(chosen), len(ids)), np.int32)
        _count_faces(pieces.numbers, pieces.labels, rows, columns, faces)
        neighbours, sizes = np.count_nonzero(faces, axis=1), pieces.sizes[chosen]
        is_island = (sizes < self.islands) & (neighbours > 0)
        is_hole = (sizes < self.holes) & (neighbours == 1) & ~pieces.at_border[chosen]
        return np.where(is_island | is_hole, ids[faces.argmax(axis=1)], -1)


@dataclass(frozen=True)
class _Pieces:
    """The pieces in a window. The last five arrays are by piece number."""

    window: Box
    labels: Array
    numbers: Array
    sizes: Array
    starts: Array
    stops: Array
    is_cut: Array
    at_border: Array

    @classmethod
    def around(cls, volume: Sliceable, box: Box, halo: int) -> "_Pieces":
        shape = as_shape(volume.shape)
        window = box.grown((halo, halo, halo)).clipped(shape)
        labels = np.ascontiguousarray(volume[window.slices], np.uint16)
        # cc3d takes 0 for background, but here it may be a class.
        numbers = cc3d.connected_components(labels.astype(np.uint32) + 1, connectivity=26, out_dtype=np.uint32)
        statistics = cc3d.statistics(numbers, no_slice_conversion=True)
        bounds = np.asarray(statistics["bounding_boxes"], np.int64)
        starts, stops = bounds[:, ::2] + window.start, bounds[:, 1::2] + 1 + window.start
        is_cut = ((starts == window.start) & (starts > 0) | (stops == window.stop) & (stops < shape)).any(axis=1)
        at_border = ((starts == 0) | (stops == shape)).any(axis=1)
        return cls(window, labels, numbers, statistics["voxel_counts"], starts, stops, is_cut, at_border)

    def box_of(self, number: int) -> Box:
        return Box(as_shape(self.starts[number]), as_shape(self.stops[number]))

    def voxel_of(self, number: int) -> Box:
        box = self.box_of(number)
        place = np.argwhere(self.numbers[box.inside(self.window)] == number)[0] + box.start
        return Box(as_shape(place), as_shape(place + 1))


@kernel
def _count_faces(numbers: Array, labels: Array, rows: Indexes, columns: Indexes, faces: Array) -> None:
    depth, height, width = numbers.shape
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                row = rows[numbers[z, y, x]]
                if row < 0:
                    continue
                for k, j, i in (
                    (z - 1, y, x),
                    (z + 1, y, x),
                    (z, y - 1, x),
                    (z, y + 1, x),
                    (z, y, x - 1),
                    (z, y, x + 1),
                ):
                    if 0 <= k < depth and 0 <= j < height and 0 <= i < width and labels[k, j, i] != labels[z, y, x]:
                        faces[row, columns[labels[k, j, i]]] += 1
