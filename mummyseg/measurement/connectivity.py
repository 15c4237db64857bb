"""The number of loops in a structure, from its Euler characteristic (Odgaard and Gundersen, 1993), block by block.

The structure is joined by faces, edges or corners, and the space around it by faces alone.
"""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Box, Shape, as_shape
from ..kernels.runs import number_linked

HALO = 2
_FULL = 255


@dataclass(frozen=True)
class BlockTopology:
    eighths: int
    """Of the Euler characteristic."""
    enclosed: int
    """Pieces and cavities that lie wholly in the block, and clear of the region's border."""
    meets_border: bool
    cut_are_open: Array
    """For each of those that go on in another block: whether it meets the region's border in this one."""
    seams: dict[tuple[int, Shape], Array]
    """By axis and corner of a plane that a neighbour also sees: the cut piece of each run on that plane."""


def topology_of(mask: Array, region: Array, box: Box, whole: Box) -> BlockTopology:
    """Of one block of `whole`. The (z, y, x) arrays have `HALO` around it, and the mask is False outside the region."""
    import cc3d

    around, window = box.grown((HALO,) * 3), Box(box.start, box.grown((1, 1, 1)).stop).shared_with(whole)
    is_whole = _patterns(region) == _FULL
    # Only cubes of 2×2×2 voxels within the region count, so its border is no surface.
    patterns = _patterns(mask)[box.inside(around)] * is_whole[box.inside(around)]
    eighths = int(np.bincount(patterns.ravel(), minlength=_FULL + 1) @ _eighths())
    solid, space = mask[window.inside(around)], (region & ~mask)[window.inside(around)]
    numbers, pieces = cc3d.connected_components(solid, connectivity=26, return_N=True, out_dtype=np.uint32)
    hollows, cavities = cc3d.connected_components(space, connectivity=6, return_N=True, out_dtype=np.uint32)
    numbers += (hollows + np.uint32(pieces)) * space
    is_open, is_cut = np.zeros((2, 1 + pieces + cavities), bool)
    is_open[0] = True
    is_open[numbers[_patterns(is_whole)[window.inside(around.grown((-1, -1, -1)))] != _FULL]] = True
    seams = {}
    for axis in range(3):
        for index, place in ((0, box.start[axis]), (-1, box.stop[axis])):
            if whole.start[axis] < place < whole.stop[axis]:
                kinds = solid.take(index, axis) + 2 * space.take(index, axis)
                owners = numbers.take(index, axis)[(np.diff(kinds, prepend=0) != 0) & (kinds != 0)]
                seams[axis, as_shape(place if at == axis else box.start[at] for at in range(3))] = owners
                is_cut[owners] = True
    places = np.cumsum(is_cut) - 1
    return BlockTopology(
        eighths,
        int(np.count_nonzero(~is_open & ~is_cut)),
        bool(is_open[1 : 1 + pieces].any()),
        is_open[is_cut],
        {key: places[owners] for key, owners in seams.items()},
    )


@dataclass
class Topology:
    """It takes the blocks in any order."""

    _eighths: int = 0
    _enclosed: int = 0
    _meets_border: bool = False
    _cut: int = 0
    _are_open: list[Array] = field(default_factory=list)
    _links: list[Array] = field(default_factory=lambda: [np.zeros((0, 2), np.int64)])
    _waiting: dict[tuple[int, Shape], Array] = field(default_factory=dict)

    def add(self, block: BlockTopology) -> None:
        for key, owners in block.seams.items():
            if key in self._waiting:
                self._links.append(np.unique(np.column_stack([self._waiting.pop(key), owners + self._cut]), axis=0))
            else:
                self._waiting[key] = owners + self._cut
        self._eighths, self._enclosed = self._eighths + block.eighths, self._enclosed + block.enclosed
        self._meets_border |= block.meets_border
        self._are_open.append(block.cut_are_open)
        self._cut += len(block.cut_are_open)

    @property
    def loops(self) -> float:
        """Loose pieces and closed cavities do not count against them. All that meets the border is taken for one
        piece, and a loop that the border cuts counts in part."""
        groups = number_linked(self._cut, np.vstack(self._links))
        enclosed = groups.max(initial=0) - len(np.unique(groups[np.concatenate(self._are_open)]))
        return max(float(self._meets_border + self._enclosed + enclosed - self._eighths / 8), 0.0)


def _patterns(mask: Array) -> Array:
    """For the cube of 2×2×2 voxels that starts at each: bit 4z + 2y + x is set if that voxel is."""
    bits = mask.view(np.uint8)
    bits = bits[:, :, :-1] + bits[:, :, 1:] * np.uint8(2)
    bits = bits[:, :-1] + bits[:, 1:] * np.uint8(4)
    return np.asarray(bits[:-1] + bits[1:] * np.uint8(16))


@functools.cache
def _eighths() -> Array:
    """By pattern: the corner that its voxels share, less their edges there, plus their faces, less the voxels.
    Each counts by the share that belongs to this corner."""
    cubes = (np.arange(_FULL + 1)[:, None] >> np.arange(8) & 1).reshape(-1, 2, 2, 2)
    shared = (axes for count in range(4) for axes in itertools.combinations((1, 2, 3), count))
    return np.asarray(sum(-((-2) ** len(axes)) * cubes.any(axes).reshape(len(cubes), -1).sum(1) for axes in shared))
