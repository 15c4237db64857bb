"""The arrays of an image in the store: their levels, shards and chunks."""

import math
import os
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from ..core.arrays import Array
from ..core.errors import UnfinishedError
from ..core.files import replacing
from ..core.geometry import Box, Shape, as_shape, level_shape
from ..imaging.pyramid import level_count
from ..imaging.volumes import Levels
from .shards import COMPRESSION, write_shard

METADATA = "zarr.json"
_CHUNK: Shape = (32, 64, 64)
_LARGE_CHUNK: Shape = (32, 128, 128)
_LARGE_BLOCK = 2**26
_SLAB_BYTES = 512 * 2**20
_SHARD_BYTES = 2**27
_HUGE_VOXELS = 2**36
_ZARR_SETTINGS = threading.Lock()  # They are global.


@dataclass(frozen=True)
class Layout:
    """A shard is one file, with one writer. A chunk is the piece of it that decompresses alone."""

    shard: Shape
    chunk: Shape

    @property
    def key(self) -> str:
        """Projects store keys that hold this text, so it must not change."""
        return f"Layout(shard={self.shard}, chunk={self.chunk})"

    @classmethod
    def of(cls, shard: Shape) -> "Layout":
        return cls(shard, as_shape(map(math.gcd, shard, _CHUNK)))

    @classmethod
    def for_results(cls, block: Shape) -> "Layout":
        """Each chunk that is written takes Python's lock, which would keep a GPU's threads waiting."""
        if math.prod(block) < _LARGE_BLOCK:
            return cls.of(block)
        return cls(block, as_shape(map(math.gcd, block, _LARGE_CHUNK)))

    @classmethod
    def for_coarse_levels(cls, shape: Shape) -> "Layout":
        """Small shards keep the workers busy, but a huge scan would have too many files."""
        return cls.of((256 if math.prod(shape) >= _HUGE_VOXELS else 64, 512, 512))

    @classmethod
    def for_slices(cls, shape: Shape, dtype: str) -> "Layout":
        """Shards no deeper than the slices that one worker can hold at once."""
        slice_bytes = shape[1] * shape[2] * np.dtype(dtype).itemsize
        depth = min(_CHUNK[0], 2 ** max((_SLAB_BYTES // slice_bytes).bit_length() - 1, 0))
        side = _CHUNK[1] if depth > 8 else 4 * _CHUNK[1]
        bands = math.ceil(depth * slice_bytes / _SHARD_BYTES)
        height, width = (side * math.ceil(length / side) for length in (shape[1] / bands, shape[2]))
        return cls((depth, height, width), (depth, side, side))


def use_threads(count: int) -> None:
    """It must come before the process first reads or writes."""
    zarr.config.set({"threading.max_workers": count})
    os.environ["RAYON_NUM_THREADS"] = str(count)  # For zarrs.


def unused_id(ids: Container[int], dtype: str) -> int:
    """A fill value for labels that a user may edit. Zarr removes a shard that holds nothing else, so with 0 an
    erased shard would look like a lost one. The type's largest value is left out, since people paint with it."""
    return next((label for label in range(np.iinfo(dtype).max - 1, 0, -1) if label not in ids), 0)


def create_levels(image: Path, shape: Shape, dtype: str, finest: Layout, fill: int = 0) -> None:
    """Declare each level. Shards on disk are kept: they hold every chunk, so level 0's `fill` never shows."""
    for level, layout in enumerate(_layouts(shape, finest)):
        (image / str(level) / METADATA).unlink(missing_ok=True)
        zarr.create_array(
            image / str(level),
            shape=level_shape(shape, level),
            dtype=dtype,
            shards=layout.shard,
            chunks=layout.chunk,
            compressors=ZstdCodec(**COMPRESSION),
            fill_value=0 if level else fill,
            dimension_names=("z", "y", "x"),
        )


def file_count(shape: Shape, finest: Layout) -> int:
    """Of an image: its shards, and the metadata of each level and of the whole."""
    return 1 + sum(
        1 + Box.of(level_shape(shape, level)).count(layout.shard)
        for level, layout in enumerate(_layouts(shape, finest))
    )


def _layouts(shape: Shape, finest: Layout) -> list[Layout]:
    return [finest] + [Layout.for_coarse_levels(shape)] * (level_count(shape) - 1)


class StoredLevel:
    """A level to read from. A shard that is missing or damaged is an error, where Zarr would give zeros.

    The finest level of a published label image is the exception if its fill value is 0, as 0.3.0 wrote it: a viewer
    removes a shard in which all was erased.
    """

    ndim = 3

    def __init__(self, folder: Path, written: Box | None = None) -> None:
        """If only a box of it was `written`, the rest reads as the fill value."""
        # zarrs reads five times faster than Zarr's own code, but does not write atomically.
        self._array = _open(folder, {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
        self._folder, self.dtype = folder, np.dtype(self._array.dtype)
        self.shape, self.shard = as_shape(self._array.shape), as_shape(self._array.shards or ())
        self.fill = int(self._array.fill_value)
        is_editable = folder.match("labels/*/0") and (folder.parent.parent.parent / METADATA).exists()
        self._may_lack_shards = is_editable and not self.fill
        self._written = written or Box.of(self.shape)

    def __getitem__(self, where: Any) -> Array:
        parts = (*np.index_exp[where], slice(None), slice(None))
        spans = [range(side)[part] for side, part in zip(self.shape, parts, strict=False)]
        start, stop = zip(*((at, at + 1) if isinstance(at, int) else (at.start, at.stop) for at in spans), strict=True)
        box = Box(as_shape(start), as_shape(stop))
        with reading(f"{self._folder}, within {box} (z,y,x),"):
            values = np.asarray(self._array[where])
            written = box.shared_with(self._written)
            for cell in () if self._may_lack_shards or not written.size else written.cells(self.shard):
                _shard_file(self._folder, cell).stat()
        return values

    def slices(self, box: Box) -> Iterator[Array]:
        """One after another, read a slab at a time."""
        for slab in box.split((Layout.for_slices(box.shape, self.dtype.name).shard[0], *box.shape[1:])):
            yield from self[slab.slices]


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise UnfinishedError(f"{what} is damaged. Run `mummyseg verify`, then `mummyseg retry`.") from error


def _open(folder: Path, settings: dict[str, Any]) -> zarr.Array[Any]:
    with _ZARR_SETTINGS, zarr.config.set(settings), reading(folder / METADATA):
        return zarr.open_array(folder, mode="r", zarr_format=3)


def _shard_file(level_folder: Path, cell: Shape) -> Path:
    return level_folder.joinpath("c", *map(str, cell))


def level_metadata(image: Path) -> list[Path]:
    return sorted(image.glob(f"[0-9]*/{METADATA}"))


def open_level(image: Path, level: int, written: Box | None = None) -> StoredLevel:
    """`written` is on level 0."""
    return StoredLevel(image / str(level), written and written.coarser(level))


def open_levels(image: Path) -> Levels:
    finest = open_level(image, 0)
    coarser = range(1, level_count(as_shape(finest.shape)))
    return Levels([finest, *(open_level(image, level) for level in coarser)])


def write_shards(image: Path, level: int, box: Box, values: Array) -> list[Path]:
    """Write the whole shards that make up `box`, and return their files."""
    array = _open(image / str(level), {})
    shard, chunk, blank = as_shape(array.shards or ()), as_shape(array.chunks), np.array(array.fill_value, array.dtype)
    files = []
    for part, cell in zip(box.split(shard), box.cells(shard), strict=True):
        file = _shard_file(image / str(level), cell)
        # A block may run twice at once, if its first worker was wrongly taken for dead.
        with replacing(file, uuid4().hex) as scratch, scratch.open("wb") as opened:
            write_shard(opened, values[part.inside(box)], shard, chunk, blank)
        files.append(file)
    return files


def remove_torn_shards(image: Path) -> None:
    for file in image.glob("*/c/*/*/*.partial"):
        file.unlink()
