"""OME-Zarr 0.5 images: their arrays, shards and metadata."""

import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from ..arrays import Array
from ..classes import LabelClass
from ..errors import MummysegError
from ..files import flush_to_disk
from ..geometry import Box, Shape, Spacing, as_shape, level_shape
from ..pyramid import level_count
from ..volumes import Levels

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

    @classmethod
    def of(cls, shard: Shape) -> "Layout":
        return cls(shard, as_shape(map(math.gcd, shard, _CHUNK)))

    @classmethod
    def for_results(cls, block: Shape) -> "Layout":
        """Zarr holds Python's lock for each chunk that it writes, which would keep a GPU's threads waiting."""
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


def create_levels(image: Path, shape: Shape, dtype: str, finest: Layout) -> None:
    """Declare each level. Shards on disk are kept."""
    for level, layout in enumerate(_layouts(shape, finest)):
        (image / str(level) / METADATA).unlink(missing_ok=True)
        zarr.create_array(
            image / str(level),
            shape=level_shape(shape, level),
            dtype=dtype,
            shards=layout.shard,
            chunks=layout.chunk,
            # Unlike the crc32c codec's, this checksum is also tested when only part of a chunk is read.
            compressors=ZstdCodec(level=1, checksum=True),
            fill_value=0,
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
    """A level to read from. A shard that is missing or damaged is an error, where Zarr would give zeros."""

    def __init__(self, folder: Path) -> None:
        # zarrs reads five times faster than Zarr's own code, but does not write atomically.
        self._array = _open(folder, "r", {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
        self._folder, self.dtype = folder, np.dtype(self._array.dtype)
        self.shape, self.shard = as_shape(self._array.shape), as_shape(self._array.shards or ())

    def __getitem__(self, where: Any) -> Array:
        parts = (*np.index_exp[where], slice(None), slice(None))
        spans = [range(side)[part] for side, part in zip(self.shape, parts, strict=False)]
        start, stop = zip(*((at, at + 1) if isinstance(at, int) else (at.start, at.stop) for at in spans), strict=True)
        box = Box(as_shape(start), as_shape(stop))
        with _reading(f"{self._folder}, within {box} (z,y,x),"):
            values = np.asarray(self._array[where])
            for cell in box.cells(self.shard):
                _shard_file(self._folder, cell).stat()
        return values

    def slices(self, box: Box) -> Iterator[Array]:
        """One after another, read a slab at a time."""
        for slab in box.split((Layout.for_slices(box.shape, self.dtype.name).shard[0], *box.shape[1:])):
            yield from self[slab.slices]


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise MummysegError(f"{what} is damaged. Run `mummyseg verify`, then `mummyseg retry`.") from error


def _open(folder: Path, mode: str, settings: dict[str, Any]) -> zarr.Array[Any]:
    with _ZARR_SETTINGS, zarr.config.set(settings), _reading(folder / METADATA):
        return zarr.open_array(folder, mode=mode, zarr_format=3)


def _shard_file(level_folder: Path, cell: Shape) -> Path:
    return level_folder.joinpath("c", *map(str, cell))


def level_metadata(image: Path) -> list[Path]:
    return sorted(image.glob(f"[0-9]*/{METADATA}"))


def open_level(image: Path, level: int) -> StoredLevel:
    return StoredLevel(image / str(level))


def open_levels(image: Path) -> Levels:
    finest = open_level(image, 0)
    coarser = range(1, level_count(as_shape(finest.shape)))
    return Levels([finest, *(open_level(image, level) for level in coarser)])


def write_shards(image: Path, level: int, box: Box, values: Array) -> list[Path]:
    """Write the whole shards that make up `box`, and return their files."""
    array = _open(image / str(level), "r+", {"array.write_empty_chunks": True})
    shard = as_shape(array.shards or ())
    files = []
    for part, cell in zip(box.split(shard), box.cells(shard), strict=True):
        file = _shard_file(image / str(level), cell)
        file.unlink(missing_ok=True)  # Zarr would read an edge shard first, and fail on a damaged one.
        array[part.slices] = values[part.inside(box)]
        flush_to_disk(file)
        files.append(file)
    return files


def remove_torn_shards(image: Path) -> None:
    for file in image.glob("*/c/*/*/*.partial"):
        file.unlink()


def describe_image(image: Path, shape: Shape, voxel_size: Spacing | None, **ome: Any) -> None:
    """Write the metadata that makes the levels an image. `voxel_size` is in micrometres."""
    levels = [(level, (0, 0, 0)) for level in range(level_count(shape))]
    _describe(image, {"multiscales": [multiscale(image.name.removesuffix(".ome.zarr"), levels, voxel_size)], **ome})


def multiscale(
    name: str, levels: Sequence[tuple[int, Shape]], voxel_size: Spacing | None, origin: Any = 0
) -> dict[str, Any]:
    """For arrays that each start at some voxel of some level."""
    unit = {"unit": "micrometer"} if voxel_size else {}
    size = np.array(voxel_size or (1.0, 1.0, 1.0))
    datasets = [
        {
            "path": str(index),
            "coordinateTransformations": [
                {"type": "scale", "scale": (size * 2**level).tolist()},
                {
                    "type": "translation",
                    "translation": (origin + size * ((np.array(start) + 0.5) * 2**level - 0.5)).tolist(),
                },
            ],
        }
        for index, (level, start) in enumerate(levels)
    ]
    return {"name": name, "axes": [{"name": axis, "type": "space", **unit} for axis in "zyx"], "datasets": datasets}


def grey_window(image: Path) -> tuple[float, float]:
    """From air to the brightest matter."""
    window = _attribute(image, "ome")["omero"]["channels"][0]["window"]
    return window["min"], window["max"]


def display_window(low: float, high: float) -> dict[str, Any]:
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"omero": {"channels": [{"color": "FFFFFF", "active": True, "window": window}]}}


def label_legend(classes: Sequence[LabelClass], version: str) -> dict[str, Any]:
    return {
        "image-label": {
            "version": version,
            "colors": [{"label-value": each.id, "rgba": [*each.colour, 255]} for each in classes],
            "properties": [{"label-value": each.id, "name": each.name} for each in classes],
            "source": {"image": "../../"},
        }
    }


def read_legend(label_image: Path) -> list[LabelClass]:
    legend = _attribute(label_image, "ome")["image-label"]
    return [
        LabelClass(id=colour["label-value"], name=entry["name"], colour=colour["rgba"][:3])
        for colour, entry in zip(legend["colors"], legend["properties"], strict=True)
    ]


def note_training_slices(label_image: Path, slices: Sequence[int]) -> None:
    zarr.open_group(label_image, mode="r+").attrs["mummyseg"] = {"training_slices": list(slices)}


def training_slices(label_image: Path) -> list[int]:
    """The slices of this scan from which the model behind these labels learnt."""
    return list(_attribute(label_image, "mummyseg")["training_slices"])


def list_label_image(label_image: Path) -> None:
    """Let viewers find a label image, beside any that the user has added."""
    description: Any = _writable_group(label_image.parent).attrs.get("ome", {})
    listed = description.get("labels", [])
    _describe(label_image.parent, {"labels": list(dict.fromkeys([*listed, label_image.name]))})


def _attribute(group: Path, name: str) -> Any:
    with _reading(group / METADATA):
        return zarr.open_group(group, mode="r").attrs[name]


def _writable_group(folder: Path) -> zarr.Group:
    """Attributes that others have added are kept, unless the file is unreadable."""
    try:
        return zarr.open_group(folder, mode="a", zarr_format=3)
    except ValueError:
        (folder / METADATA).unlink()
        return zarr.open_group(folder, mode="a", zarr_format=3)


def _describe(group: Path, ome: Mapping[str, Any]) -> None:
    _writable_group(group).attrs["ome"] = {"version": "0.5", **ome}
