"""The features of the slices in view and of the painted voxels, kept within a fixed amount of memory."""

import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from ..core.arrays import Floats, Indexes
from ..core.geometry import Box, Shape, as_shape, level_shape
from ..core.workers import Threads
from ..features.tile import LevelTile, TileFeatures
from ..imaging.volumes import Levels
from ..model.grey import GreyMap
from ..model.model import Model
from ..training.patches import ScanReader
from ..training.windows import survey_scan

_SIDE = 256
_SURVEY_WINDOW, _SURVEY_DRAWN = (1, 128, 128), 400

Value = TypeVar("Value")


class Memory:
    """What was used longest ago goes first. Any thread may use it."""

    def __init__(self, most_bytes: int) -> None:
        self._held: LRUCache[Hashable, tuple[Any, int]] = LRUCache(most_bytes, lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._held.get(key, (None,))[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        with self._lock:
            if size <= self._held.maxsize:
                self._held[key] = value, size

    def made(self, key: Hashable, make: Callable[[], Value], size_of: Callable[[Value], int]) -> Value:
        if (value := self.get(key)) is None:
            self.put(key, value := make(), size_of(value))
        found: Value = value
        return found


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """Of one pyramid level, in whose voxels its boxes and positions count.

    A coarse level stands in for the scan: it gets the model's finest features, and those that are coarser than itself.
    So a view costs what it shows, however much of the scan that is.
    """

    level: int
    model: Model
    source: ScanReader
    shape: Shape
    workers: Threads
    tiles: Memory
    rows: Memory
    token: object = field(default_factory=object)
    """Stands for it in the memories, without keeping it alive."""

    @classmethod
    def of(
        cls, level: int, model: Model, levels: Levels, grey: GreyMap, workers: Threads, tiles: Memory, rows: Memory
    ) -> "FeatureCache":
        features = tuple(
            each.model_copy(update={"scale": max(each.scale - level, 0)})
            for each in model.passes[0].features
            if not each.scale or each.scale > level
        )
        source = ScanReader(partial(Levels, levels.arrays[level:]), grey.coarser(level))
        return cls(
            level,
            model.with_last_pass(features=features),
            source,
            level_shape(levels.shape, level),
            workers,
            tiles,
            rows,
        )

    def tiles_over(self, box: Box) -> Iterator[Box]:
        """Parts of slices along the box's thinnest axis, on a grid that all views share."""
        return map(partial(self._tile, sides := _tile_shape(int(np.argmin(box.shape)))), box.cells(sides))

    def features(self, tile: Box) -> TileFeatures:
        def compute() -> list[tuple[Floats, int]]:
            with self.source.features(self.model, tile) as features:
                return [(each.values, each.level) for each in features.levels]

        levels = self.tiles.made((self.token, tile), compute, lambda made: sum(values.nbytes for values, _ in made))
        return TileFeatures([LevelTile(values, tile, level) for values, level in levels])

    def rows_at(self, positions: Indexes, axes: Indexes) -> Floats:
        """(voxel, column), for voxels that were painted on slices along these axes."""
        sides = np.array(list(map(_tile_shape, range(3))))[axes]
        cells, owners = np.unique(np.column_stack([axes, positions // sides]), axis=0, return_inverse=True)
        rows = np.empty((len(positions), len(self.model.columns())), np.float32)

        def fill(index: int) -> None:
            tile, own = self._tile(_tile_shape(cells[index, 0]), as_shape(cells[index, 1:])), owners == index
            rows[own] = self._rows_in(
                tile, np.asarray(np.ravel_multi_index(tuple((positions[own] - tile.start).T), tile.shape))
            )

        self.workers.gather("features", [partial(fill, index) for index in range(len(cells))])
        return rows

    @cached_property
    def survey(self) -> tuple[Floats, Indexes]:
        return survey_scan(self.workers, self.source, self.model, self.shape, _SURVEY_WINDOW, _SURVEY_DRAWN)

    def _tile(self, sides: Shape, cell: Shape) -> Box:
        return Box.of(sides).moved(as_shape(np.multiply(cell, sides))).clipped(self.shape)

    def _rows_in(self, tile: Box, voxels: Indexes) -> Floats:
        known, rows = self.rows.get((self.token, tile)) or (
            voxels[:0],
            np.empty((0, len(self.model.columns())), np.float32),
        )
        if len(missing := np.setdiff1d(voxels, known)):
            order = np.argsort(known := np.concatenate([known, missing]))
            known, rows = known[order], np.concatenate([rows, self.features(tile).at(missing).T])[order]
            self.rows.put((self.token, tile), (known, rows), rows.nbytes)
        return np.asarray(rows[np.searchsorted(known, voxels)])


def _tile_shape(axis: int) -> Shape:
    return as_shape(1 if at == axis else _SIDE for at in range(3))
