"""The blocks of `split`: cutting into fragments, finding their contacts, joining them, and writing the ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

import numpy as np

from ..core.arrays import Array, Bytes, Floats
from ..core.classes import LARGEST_ID
from ..core.errors import ResourceError
from ..core.files import replacing
from ..core.geometry import Box, Shape, as_shape, relative_spacing
from ..execution.local import allocated_memory
from ..execution.runner import Written
from ..io import store
from ..io.result_view import ResultView
from ..kernels.tables import looked_up
from ..splitting.fragments import CELL, Cut, Cutter
from ..splitting.graph import CELL_VOXELS, Graph, first_key
from ..splitting.marks import Mark
from ..splitting.numbering import number_objects
from .folder import Project
from .object_marks import table_file
from .result import Image

_TILE: Shape = (128, 256, 256)
_BYTES_PER_FRAGMENT = 1200


@dataclass(frozen=True)
class Splitting:
    source: Path
    """The label image that is split."""
    ids: tuple[int, ...]
    shape: Shape
    cutter: Cutter
    block: Shape
    """Whole cells."""
    staging: Project
    scan: Path
    ground: float | None
    """The grey of the objects' surroundings, if dark sheets are to be followed."""

    @classmethod
    def of(cls, view: ResultView, block: Shape, staging: Project, ground: float | None) -> Self:
        """Of the view's classes. The `block` is rounded up to whole cells."""
        block = as_shape(side + -side % cell for side, cell in zip(map(min, block, view.shape), CELL, strict=True))
        ids, cutter = tuple(each.id for each in view.classes), Cutter(relative_spacing(view.voxel_size_um))
        return cls(view.image, ids, view.shape, cutter, block, staging, view.scan, ground)

    @property
    def images(self) -> list[Image]:
        """Those of a `Cut`."""
        kinds = zip(Cut._fields, Cut.blank((0, 0, 0)), strict=True)
        return [Image(self.staging.drafts / f"{name}.zarr", each.dtype.name, is_shown=False) for name, each in kinds]

    def cut(self, box: Box, seeds: Array) -> Written:
        whole, files = Cut.blank(box.shape), []
        for tile in box.split(_TILE):
            classes = self._classes(around := tile.grown(self.cutter.halo))
            brightness = self._brightness(around) if classes.any() else None
            for values, part in zip(whole, self.cutter.cut(classes, tile, seeds, brightness), strict=True):
                values[tile.inside(box)] = part
        for image, values in zip(self.images, whole, strict=True):
            files += store.write_shards(image.path, 0, box, values)
        return Written(files)

    def link(self, box: Box) -> Written:
        parts = [Graph.empty()]
        for tile in box.split(_TILE):
            if (classes := self._classes(around := tile.grown((1, 1, 1)))).any():
                cut = Cut(*(_read(image.path, around) for image in self.images))
                parts.append(Graph.of(cut, classes, tile, self.shape, self.cutter.sides))
        with replacing(file := self._graph_file(box), uuid4().hex) as scratch, scratch.open("wb") as opened:
            np.savez_compressed(opened, **vars(Graph.listed(parts)))
        return Written([file])

    def join(self, marks: Sequence[Mark], class_names: Sequence[str], keep_unseeded: bool, min_voxels: int) -> Written:
        graph = self._whole_graph()
        fragments, points = store.open_level(self.images[0].path, 0), {point for each in marks for point in each.points}
        keys_at = {point: int(first_key(point, self.shape) + fragments[point]) - 1 for point in points}
        ids, table = number_objects(
            graph, marks, keys_at, class_names, self.shape, self.cutter.sides, keep_unseeded, min_voxels
        )
        with replacing(self._ids_file, uuid4().hex) as scratch, scratch.open("wb") as opened:
            np.save(opened, np.stack([graph.keys, ids]))
        with replacing(file := table_file(self.staging), uuid4().hex) as scratch:
            scratch.write_text(table.model_dump_json(), encoding="utf-8")
        return Written([self._ids_file, file])

    def label(self, box: Box) -> Written:
        keys, ids = np.load(self._ids_file, "r", allow_pickle=False)
        fragments, labels = _read(self.images[0].path, box), np.zeros(box.shape, np.uint16)
        for cell in box.split(CELL):
            first = first_key(cell.start, self.shape)
            if len(keys[own := slice(*np.searchsorted(keys, [first, first + CELL_VOXELS]))]):
                table = np.zeros(CELL_VOXELS + 1, np.uint16)
                table[keys[own] - first + 1] = ids[own]
                labels[cell.inside(box)] = table.take(fragments[cell.inside(box)])
        return Written(store.write_shards(self.staging.segmentation, 0, box, labels))

    @property
    def _ids_file(self) -> Path:
        return self.staging.drafts / "ids.npy"

    def _graph_file(self, box: Box) -> Path:
        return self.staging.drafts.joinpath("graph", *map(str, box.start)).with_suffix(".npz")

    def _whole_graph(self) -> Graph:
        parts, room = [], allocated_memory() // _BYTES_PER_FRAGMENT
        for box in Box.of(self.shape).split(self.block):
            with store.reading(file := self._graph_file(box)), np.load(file, allow_pickle=False) as arrays:
                parts.append(Graph(**arrays))
            if (room := room - len(parts[-1].keys)) < 0:
                raise ResourceError(
                    f"The fragments of {self.source} need over {allocated_memory() / 2**30:.1f} GiB on one worker. "
                    "Give it more memory, split fewer classes, or ingest with --bin or --region."
                )
        return Graph.listed(parts).by_key()

    def _brightness(self, box: Box) -> Floats | None:
        return None if self.ground is None else _read(self.scan, box).astype(np.float32) - np.float32(self.ground)

    def _classes(self, box: Box) -> Bytes:
        """From 1 in the order of `ids`, and 0 for all else."""
        places = np.zeros(LARGEST_ID + 1, np.uint8)
        places[list(self.ids)] = np.arange(1, len(self.ids) + 1)
        return _read(self.source, box, places)


def _read(image: Path, box: Box, table: Array | None = None) -> Array:
    """Through a `table`, if one is given, and with 0 beyond the scan."""
    level = store.open_level(image, 0)
    values = level[(held := box.clipped(level.shape)).slices]
    widths = np.column_stack([np.subtract(held.start, box.start), np.subtract(box.stop, held.stop)])
    return np.pad(values if table is None else looked_up(table, values), widths)
