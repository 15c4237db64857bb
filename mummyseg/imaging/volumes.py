"""Reading any box of a pyramid, with the borders mirrored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array, array_like
from ..core.devices import CPU, Device
from ..core.geometry import Box, Shape, as_shape
from .pyramid import BLUR_HALO, halve_grey, halve_labels


class Sliceable(Protocol):
    """A NumPy or Zarr array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, where: Any, /) -> Any: ...


class Volume(Protocol):
    """What features read from. `shape` is that of level 0, and `box` is in the level's own voxels."""

    @property
    def shape(self) -> Shape: ...

    def read(self, level: int, box: Box) -> Array: ...


def within(points: Array, box: Box) -> Array:
    """Those of the (point, zyx) that lie in the box."""
    return np.asarray(points[((points >= box.start) & (points < box.stop)).all(axis=1)])


def mirror(positions: Array, length: int) -> Array:
    """Fold positions into 0...length-1, as in c b a | a b c | c b a."""
    folded = positions % (2 * length)
    return np.where(folded < length, folded, 2 * length - 1 - folded)


def mirrored_extent(box: Box, shape: Shape) -> Box:
    """The part of the volume that a mirrored read of `box` touches."""
    axes = [mirror(np.arange(*span), side) for span, side in zip(box.ranges, shape, strict=True)]
    return Box(as_shape(axis.min() for axis in axes), as_shape(axis.max() + 1 for axis in axes))


def read_mirrored(array: Sliceable, box: Box) -> Array:
    extent = mirrored_extent(box, as_shape(array.shape))
    return mirror_part(np.asarray(array[extent.slices]), extent, box)


def mirror_part(values: Array, extent: Box, box: Box) -> Array:
    """Give a box that overlaps the volume, from the `values` (..., z, y, x) of its mirrored extent."""
    if box == extent:
        return values
    both = box.joined(extent)
    widths = [(low - start, stop - high) for (start, stop), (low, high) in zip(both.ranges, extent.ranges, strict=True)]
    padded: Array = np.pad(values, [(0, 0)] * (values.ndim - 3) + widths, "symmetric")
    return padded[(slice(None),) * (values.ndim - 3) + box.inside(both)]


def halved_grey(finer: Sliceable, box: Box, device: Device = CPU) -> Array:
    """`box` of the level above `finer`."""
    source = box.finer(1).grown(BLUR_HALO)
    with device.turn(read := read_mirrored(finer, source)) as (values,):
        halved = np.empty(box.shape, values.dtype, like=values)
        for part in box.split_evenly(device.halved_part):
            where = part.finer(1).grown(BLUR_HALO).inside(source)
            # The uncertainty is 0 throughout plain air.
            is_blank = not read[where][0, 0, 0] and not read[where].view(f"u{read.itemsize}").max()
            halved[part.inside(box)] = 0 if is_blank else halve_grey(values[where])
    return device.fetched(halved)


def halved_labels(finer: Sliceable, box: Box, device: Device = CPU) -> Array:
    with device.turn(read_mirrored(finer, box.finer(1))) as (labels,):
        halved = halve_labels(labels)
    return device.fetched(halved)


class Levels:
    """A pyramid of arrays, in memory or in a store."""

    def __init__(self, arrays: Sequence[Sliceable]) -> None:
        self.arrays = arrays
        self.shape = as_shape(arrays[0].shape)

    @classmethod
    def build(cls, volume: Array, coarsest: int, device: Device = CPU) -> "Levels":
        arrays = [volume]
        for _ in range(coarsest):
            box = Box.of(arrays[-1].shape).coarser(1)
            halved = array_like(volume, box.shape, volume.dtype)
            for part in box.split((32, 256, 256)):
                halved[part.slices] = halved_grey(arrays[-1], part, device)
            arrays.append(halved)
        return cls(arrays)

    def read(self, level: int, box: Box) -> Array:
        return read_mirrored(self.arrays[level], box)


class Excerpt:
    """One box of each level, read once when it is first needed, from which many small reads are then served."""

    def __init__(self, volume: Volume, boxes: Mapping[int, Box]) -> None:
        self.shape, self._volume, self._boxes = volume.shape, volume, boxes
        self._parts: dict[int, tuple[Box, Array]] = {}

    def hold(self, level: int, box: Box) -> None:
        """A part of the level's box that will probably do. If not, the whole is read after all."""
        self._parts[level] = box, self._volume.read(level, box)

    @contextmanager
    def on(self, device: Device) -> Iterator[None]:
        """Wait for a turn on the device, and serve reads from there until it ends. A GPU gets all beforehand."""
        boxes = {} if device.name == "cpu" else self._boxes
        with device.turn(*(self.read(level, box) for level, box in boxes.items())) as parts:
            try:
                self._parts |= {level: (box, part) for (level, box), part in zip(boxes.items(), parts, strict=True)}
                yield
            finally:
                self._parts = {}

    def read(self, level: int, box: Box) -> Array:
        declared = self._boxes[level]
        assert box.joined(declared) == declared, f"{box} lies outside the declared halo {declared}"
        if level not in self._parts or box.joined(self._parts[level][0]) != self._parts[level][0]:
            self._parts.pop(level, None)
            self.hold(level, declared)
        held, values = self._parts[level]
        return values[box.inside(held)]
