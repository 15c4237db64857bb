"""The arrays of an image in the store: their levels, shards and chunks."""

import json
import math
import os
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from ..core.arrays import Array
from ..core.errors import UnfinishedError
from ..core.files import Checksummed, content_of, replacing_file
from ..core.geometry import Box, Shape, as_shape, level_shape
from ..imaging.pyramid import level_count
from ..imaging.volumes import Levels
from .shards import COMPRESSION, ShardFormat, ShardReader, write_shard

METADATA = "zarr.json"
_CHUNK: Shape = (32, 64, 64)
_LARGE_CHUNK: Shape = (32, 128, 128)
_LARGE_BLOCK = 2**26
_SLAB_BYTES = 512 * 2**20
_SHARD_BYTES = 2**27
_HUGE_VOXELS = 2**36
_MOST_VOXELS_ON_ONE_THREAD = 2**25
_MOST_OPEN_SHARDS = 200  # macOS allows a process 256 files.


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
    """Declare each level. Shards on disk are kept: they hold every chunk, so level 0's `fill` never shows.

    An image that is in use stays readable throughout, even after a kill or on a full disk.
    """
    for level, layout in enumerate(_layouts(shape, finest)):
        zarr.create_array(
            in_memory := dict[str, Any](),
            shape=level_shape(shape, level),
            dtype=dtype,
            shards=layout.shard,
            chunks=layout.chunk,
            compressors=ZstdCodec(**COMPRESSION),
            fill_value=0 if level else fill,
            dimension_names=("z", "y", "x"),
        )
        with replacing_file(image / str(level) / METADATA) as file:
            file.write(in_memory[METADATA].to_bytes())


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
        self._folder, (self.shape, self._format) = folder, _declared(folder)
        self.shard, self.dtype, self.fill = self._format.shard, self._format.blank.dtype, int(self._format.blank)
        self._may_lack_shards = (
            not self.fill and folder.match("labels/*/0") and (folder.parent.parent.parent / METADATA).exists()
        )
        self._open_shards: dict[Shape, ShardReader] | None = None
        self._written = written or Box.of(self.shape)

    def __getitem__(self, where: Any) -> Array:
        parts = (*np.index_exp[where], slice(None), slice(None))
        spans = [range(side)[part] for side, part in zip(self.shape, parts, strict=False)]
        start, stop = zip(*((at, at + 1) if isinstance(at, int) else (at.start, at.stop) for at in spans), strict=True)
        box = Box(as_shape(start), as_shape(stop))
        with reading(f"{self._folder}, within {box} (z,y,x),"):
            if all(isinstance(at, int) or (at and at.step == 1) for at in spans) and not self._needs_threads(box):
                return np.asarray(self._read(box)[tuple(0 if isinstance(at, int) else slice(None) for at in spans)])
            values = np.asarray(self._array[where])
            for cell in self._needed_shards(box):
                _shard_file(self._folder, cell).stat()
        return values

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """For one thread that reads the same shards again and again."""
        self._open_shards = {}
        try:
            yield self
        finally:
            for reader in self._open_shards.values():
                reader.close()
            self._open_shards = None

    def slices(self, box: Box) -> Iterator[Array]:
        """One after another, read a slab at a time."""
        for slab in box.split((Layout.for_slices(box.shape, self.dtype.name).shard[0], *box.shape[1:])):
            yield from self[slab.slices]

    def _needs_threads(self, box: Box) -> bool:
        """Our own reader has one, as has each worker on a CPU, but it takes half the CPU time of zarrs or less."""
        decoded = box.from_grid(self._format.chunk).count(self._format.chunk) * math.prod(self._format.chunk)
        return decoded > _MOST_VOXELS_ON_ONE_THREAD and zarr.config.get("threading.max_workers") != 1

    @cached_property
    def _array(self) -> zarr.Array[Any]:
        """zarrs reads on many threads and without Python's lock, which a viewer and a GPU's worker need.

        Zarr's setting for it is global, and would also hand zarrs an array that another thread opens to write.
        """
        from zarrs import ZarrsCodecPipeline  # Workers do without it.

        array = zarr.open_array(self._folder, mode="r", zarr_format=3)
        pipeline = ZarrsCodecPipeline.from_array_metadata_and_store(array.metadata, array.store)
        object.__setattr__(array.async_array, "codec_pipeline", pipeline)
        return array

    def _needed_shards(self, box: Box) -> Iterable[Shape]:
        written = box.shared_with(self._written)
        return () if self._may_lack_shards or not written.size else written.cells(self.shard)

    def _read(self, box: Box) -> Array:
        values = np.empty(box.shape, self.dtype)
        for cell, whole in zip(box.cells(self.shard), box.from_grid(self.shard).split(self.shard), strict=True):
            part = whole.shared_with(box)
            try:
                with self._reader(cell) as reader:
                    reader.read(part.moved(as_shape(-at for at in whole.start)), values[part.inside(box)])
            except FileNotFoundError:
                if cell in self._needed_shards(part):
                    raise
                values[part.inside(box)] = self._format.blank
        return values

    def _reader(self, cell: Shape) -> AbstractContextManager[ShardReader]:
        if (kept := self._open_shards) is None:
            return closing(ShardReader(_shard_file(self._folder, cell), self._format))
        if cell not in kept:
            if len(kept) == _MOST_OPEN_SHARDS:
                kept.pop(next(iter(kept))).close()
            kept[cell] = ShardReader(_shard_file(self._folder, cell), self._format)
        return nullcontext(kept[cell])


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise UnfinishedError(f"{what} is damaged. Run `mummyseg verify`, then `mummyseg retry`.") from error


def _declared(level_folder: Path) -> tuple[Shape, ShardFormat]:
    """A level's shape, and how it is stored."""
    with reading(file := level_folder / METADATA):
        try:
            stated = json.loads(content_of(file))
            shard = stated["chunk_grid"]["configuration"]["chunk_shape"]
            chunk = stated["codecs"][0]["configuration"]["chunk_shape"]
            blank = np.array(stated["fill_value"], stated["data_type"])
            shape, form = as_shape(stated["shape"]), ShardFormat(as_shape(shard), as_shape(chunk), blank)
            if not all(0 < side < 2**31 for side in (*shape, *form.shard, *form.chunk, *form.index_shape)):
                raise ValueError("A side is out of range.")
            if blank.ndim or blank.dtype.kind not in "iuf" or not np.isfinite(blank):
                raise ValueError("The fill value is no number.")
            return shape, form
        except (TypeError, IndexError, ArithmeticError) as error:
            raise ValueError(error) from error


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


def write_shards(image: Path, level: int, box: Box, values: Array) -> list[Checksummed]:
    """Write the whole shards that make up `box`, and return their files."""
    _, form = _declared(folder := image / str(level))
    return [
        write_shard(_shard_file(folder, cell), values[part.inside(box)], form)
        for part, cell in zip(box.split(form.shard), box.cells(form.shard), strict=True)
    ]


def remove_torn_shards(folder: Path) -> None:
    """Of all images within it. A killed worker leaves half a file beside its place, whether we or Zarr wrote it."""
    for within, _, names in os.walk(folder):  # A glob would remember every file.
        for name in names:
            if name.endswith(".partial"):
                Path(within, name).unlink(missing_ok=True)
