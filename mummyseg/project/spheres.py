"""Local thickness of a stored volume, block by block: first the spheres of every scale, then what they cover."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self
from uuid import uuid4

import numpy as np

from ..core.arrays import Array
from ..core.files import replacing
from ..core.geometry import Box, Shape, as_shape
from ..execution.runner import Runner, block_jobs
from ..io import store
from ..measurement.scales import Scale
from ..measurement.thickness import OWNER, RADIUS, Tally, spheres_in, thickness_in, voxels_covered

Reader = Callable[[Box], Array]
"""Gives the (z, y, x) values of a box of the scan. It is small enough to send to a worker."""

BLOCK: Shape = (128, 256, 256)
SECONDS_PER_VOXEL = 1e-7
_CELLS_AT_ONCE: Shape = (64, 128, 128)


@dataclass(frozen=True)
class Spheres:
    """The largest that fit into the labels of one part of the scan. They lie in files that all workers can read."""

    labels: Reader
    part: Box
    """Of the scan. Nothing is known beyond it."""
    wanted: Array
    """The ids to measure, in rising order."""
    finest: Scale
    folder: Path
    block: Shape
    levels: int = 0
    widest: float = math.inf
    """A sphere with a larger radius does not count."""

    @classmethod
    def found(cls, runner: Runner, labels: Reader, part: Box, wanted: Array, steps: Array, scratch: Path) -> Self:
        """`steps` is (world axis, zyx). A label that fills the part has no thickness, and is no longer wanted."""
        (folder := scratch / uuid4().hex[:8]).mkdir()
        scale = Scale.of(steps, part.shape)
        spheres, deeper = cls(labels, part, wanted, scale, folder, BLOCK), wanted
        while len(deeper) and scale.radii[0] < np.abs(scale.voxel_frame).sum(axis=0) @ part.shape:
            whole, name = Box.of(scale.shape), f"spheres, level {scale.level}"
            if scale.level:
                store.create_levels(spheres._cells(scale), scale.shape, "uint32", store.Layout.of(_CELLS_AT_ONCE))
                jobs = block_jobs(whole, _CELLS_AT_ONCE, partial(spheres._coarsen, scale))
                for _ in runner.spread(f"cells, level {scale.level}", jobs, SECONDS_PER_VOXEL * whole.size):
                    pass
            searches = block_jobs(whole, BLOCK, partial(replace(spheres, wanted=deeper)._search, scale))
            ids = {label for _, each in runner.spread(name, searches, SECONDS_PER_VOXEL * whole.size) for label in each}
            deeper, scale = np.array(sorted(ids), int), scale.coarser
        return replace(spheres, wanted=np.setdiff1d(wanted, deeper), levels=scale.level)

    def thickness(self, box: Box, inside: Array | None = None) -> tuple[Array, Tally]:
        """Of a box of the scan, in units of a voxel's shortest side. Only the voxels `inside` are measured."""
        own = self._within_part(box)
        spheres = np.concatenate([np.zeros((0, OWNER + 1)), *self._reaching(own)])
        return thickness_in(self.labels(box), own, spheres, self.finest, self.wanted, inside, self.widest)

    def largest_radius(self, box: Box, inside: Array) -> float:
        """Of those whose centre lies in a box of the scan, on a voxel that is `inside`."""
        own, largest = self._within_part(box), 0.0
        for spheres in self._reaching(own):
            centres = np.rint(spheres[:, :RADIUS]).astype(int) - own.start
            is_here = ((centres >= 0) & (centres < own.shape)).all(axis=1)
            largest = max(largest, spheres[is_here, RADIUS][inside[*centres[is_here].T]].max(initial=0))
        return largest

    def _within_part(self, box: Box) -> Box:
        return box.moved(as_shape(-at for at in self.part.start))

    def _cells(self, scale: Scale) -> Path:
        return self.folder / f"cells-{scale.level}"

    def _file(self, scale: Scale, cell: Shape) -> Path:
        return self.folder / f"{scale.level}-{cell[0]}" / f"{cell[1]}-{cell[2]}.npz"

    def _read(self, scale: Scale, box: Box) -> Array:
        if scale.level:
            return store.open_level(self._cells(scale), 0)[box.slices]
        return self.labels(box.moved(self.part.start))

    def _coarsen(self, scale: Scale, box: Box) -> None:
        cells = scale.coarsened(self._read(scale.finer, scale.source_of(box)), box)
        store.write_shards(self._cells(scale), 0, box, cells)

    def _search(self, scale: Scale, box: Box) -> list[int]:
        """Store a block's spheres, and give the labels that have larger ones. Neighbours read only the outer ones."""
        around, voxels = box.grown(scale.halo).clipped(scale.shape), scale.voxels_of(box)
        spheres, deeper = spheres_in(self._read(scale, around), around, box, scale, self.wanted)
        centres, reach = spheres[:, :RADIUS], voxels_covered(spheres[:, RADIUS], scale)
        is_inner = ((centres - reach > voxels.start) & (centres + reach + 1 < voxels.stop)).all(axis=1)
        with replacing(self._file(scale, next(box.cells(self.block))), uuid4().hex) as file, file.open("wb") as opened:
            np.savez(opened, inner=spheres[is_inner], outer=spheres[~is_inner])
        return deeper

    def _reaching(self, box: Box) -> Iterator[Array]:
        for scale in (replace(self.finest, level=level) for level in range(self.levels)):
            # A sphere may grow and move by some cells as it is fitted.
            farthest = voxels_covered(np.array([scale.reach + 4 * np.abs(scale.frame).sum(axis=1).max()]), scale)[0]
            own = set(scale.cells_of(box).cells(self.block))
            for cell in scale.cells_of(box.grown(as_shape(farthest + 1))).clipped(scale.shape).cells(self.block):
                with np.load(self._file(scale, cell)) as file:
                    spheres = np.concatenate([file["inner"], file["outer"]]) if cell in own else file["outer"]
                centres, reach = spheres[:, :RADIUS], voxels_covered(spheres[:, RADIUS], scale)
                yield spheres[((centres + reach >= box.start) & (centres - reach < box.stop)).all(axis=1)]
