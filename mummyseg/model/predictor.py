"""The part of a model that turns a box of grey values into class probabilities: voxel classifiers or a deep network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..classifiers.base import require
from ..core.arrays import Floats, downloaded
from ..core.classes import LabelClass
from ..core.devices import CPU, Device
from ..core.geometry import Box, Shape, Spacing, as_shape
from ..features.bank import SLICE_TILE, FeatureBank
from ..features.tile import TileFeatures
from ..imaging.volumes import Volume, mirror_part, mirrored_extent
from ..networks.backend import require_tensorflow
from ..networks.trained import TrainedNetwork
from .air import box_around, by_voxel
from .passes import ClassMap, Pass

_FLOAT = 4
_TENSORFLOW_BYTES = 600 * 2**20
# Copies of a region's probabilities that are alive at once, without and with the random field.
_COPIES, _COPIES_WHEN_SMOOTHED = 3, 6


class Predictor(ABC):
    """In each method, `shape` is that of the whole scan, whose borders are mirrored, and `is_smoothed` says
    whether a random field follows, which needs a halo of probabilities."""

    @property
    def preferred_block(self) -> Shape | None:
        """If the usual blocks would be mostly halo."""
        return None

    @property
    def timed_sample(self) -> Shape:
        """A box that is quick to label, and large enough to tell the pace."""
        return 32, 128, 256

    def require_libraries(self) -> None:
        """Refuse if one that it needs is not installed."""
        return

    def computed_voxels(self, box: Box, shape: Shape) -> int:
        """A measure of the time that labelling `box` takes."""
        return box.size

    @abstractmethod
    def check(self) -> None:
        """Raise `ValueError` if its parts do not fit together, as in a damaged file."""

    @abstractmethod
    def reads(self, box: Box, shape: Shape) -> Iterator[tuple[int, Box]]:
        """The levels and boxes of the scan that labelling `box` reads."""

    @abstractmethod
    def worked_on(self, box: Box, shape: Shape) -> Box:
        """Where voxels are classified so that those of `box` can be."""

    @abstractmethod
    def region_shape(self, device: Device, is_smoothed: bool) -> Shape:
        """The largest box whose probabilities are held at once."""

    @abstractmethod
    def working_bytes(self, region: Box, shape: Shape, is_smoothed: bool) -> int:
        """The CPU's memory for one region, beyond what is read and what is given."""

    @abstractmethod
    def probabilities(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        """(class, z, y, x), in the device's memory."""

    def parts(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, Floats]]:
        """As `probabilities`, in parts. One in which all voxels are alike may come as (class, 1, 1, 1)."""
        yield box, self.probabilities(volume, box, device)

    def mirrored(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        """As `probabilities`, for a box that may reach outside the volume."""
        extent = mirrored_extent(box, volume.shape)
        return mirror_part(self.probabilities(volume, extent, device), extent, box)


@dataclass(frozen=True)
class VoxelPredictor(Predictor):
    """Features and a classifier. A second pass also sees the probabilities of the first."""

    passes: tuple[Pass, ...]
    classes: tuple[LabelClass, ...]
    spacing: Spacing

    def check(self) -> None:
        require(bool(self.passes) and not self.passes[0].context)
        for each in self.passes:
            each.check(self.classes, self.spacing)

    def reads(self, box: Box, shape: Shape) -> Iterator[tuple[int, Box]]:
        if air := self.passes[-1].air:
            yield from air.reads(box)
        for each in reversed(self.passes):
            yield from FeatureBank(each.features, self.spacing).reads(box).items()
            box = mirrored_extent(each.context_box(box, self.spacing), shape)

    def worked_on(self, box: Box, shape: Shape) -> Box:
        return self.passes[-1].context_box(box, self.spacing).clipped(shape)

    def region_shape(self, device: Device, is_smoothed: bool) -> Shape:
        """One tile, unless probabilities have a halo, whose cost a larger region spreads."""
        voxels, tile = device.region_probabilities() / len(self.classes), self.tile_shape(device)
        if len(self.passes) == 1 and not is_smoothed and voxels >= np.prod(tile):
            return tile
        return as_shape([voxels ** (1 / 3)] * 3)

    def tile_shape(self, device: Device = CPU) -> Shape:
        """Smaller for a model with very many columns."""
        room = device.tile_bytes()
        for tile in map(Box.of, device.tiles):
            if self._feature_bytes(tile) + device.classifier_bytes * tile.size <= room:
                break
        return tile.shape

    def _feature_bytes(self, tile: Box) -> int:
        last = self.passes[-1]
        context = FeatureBank(last.context, self.spacing).bytes_for(tile) if last.context else 0
        return FeatureBank(last.features, self.spacing).bytes_for(tile) + len(self.classes) * context

    def working_bytes(self, region: Box, shape: Shape, is_smoothed: bool) -> int:
        last, voxels = self.passes[-1], region.size * (_COPIES_WHEN_SMOOTHED if is_smoothed else _COPIES)
        voxels += 2 * last.context_box(region, self.spacing).size if last.context else 0
        return self._feature_bytes(next(region.split_evenly(self.tile_shape()))) + _FLOAT * len(self.classes) * voxels

    def probabilities(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        result = None
        for part, probabilities in self.parts(volume, box, device):
            if probabilities.shape[1:] == box.shape:
                return probabilities
            if result is None:
                result = np.empty((len(self.classes), *box.shape), np.float32, like=probabilities)
            result[:, *part.inside(box)] = probabilities
        assert result is not None
        return result

    def parts(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, Floats]]:
        """Features are computed only in the box around all that is not plain air."""
        air = self.passes[-1].air
        if not air or not (is_air := downloaded(cells := air.cells(volume, box))).any():
            yield from self._classified(volume, box, device)
            return
        certainty = air.certainty(len(self.classes), cells)
        if is_air.all():
            yield box, certainty
            return
        matter, is_settled = box_around(~is_air, box), by_voxel(cells, box)
        yield from ((part, certainty) for part in box.around(matter))
        for tile, probabilities in self._classified(volume, matter, device):
            np.copyto(probabilities, certainty, where=is_settled[tile.inside(box)])
            yield tile, probabilities

    def _classified(self, volume: Volume, box: Box, device: Device) -> Iterator[tuple[Box, Floats]]:
        for tile, features in self.features(volume, box, device):
            probabilities = self.passes[-1].probabilities(features)
            del features  # Or two tiles' would be alive at once.
            if air := self.passes[-1].air:
                air.keep_specks(volume, tile, probabilities)
            yield tile, probabilities

    def features(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, TileFeatures]]:
        """What the last pass sees, tile by tile. Training and prediction both come through here."""
        *earlier, last = self.passes
        maps = []
        if earlier:
            around = last.context_box(box, self.spacing)
            probabilities = replace(self, passes=tuple(earlier)).mirrored(volume, around, device)
            maps = [ClassMap(values, around, volume.shape) for values in probabilities]
        for tile in box.split_evenly(self.tile_shape(device) if min(box.shape) > 1 else SLICE_TILE):
            yield tile, last.tile_features(volume, maps, tile, self.spacing)


@dataclass(frozen=True)
class NetworkPredictor(Predictor):
    network: TrainedNetwork
    class_count: int

    @property
    def preferred_block(self) -> Shape | None:
        return (16, 1024, 1024) if self.network.is_planar and self.network.has_wide_halo else None

    @property
    def timed_sample(self) -> Shape:
        return (2, 256, 256) if self.network.is_planar else super().timed_sample

    def require_libraries(self) -> None:
        require_tensorflow()

    def computed_voxels(self, box: Box, shape: Shape) -> int:
        return self.network.computed_voxels(box, shape)

    def check(self) -> None:
        require(self.network.classes == self.class_count and len(self.network.shifts) in (0, self.class_count))

    def reads(self, box: Box, shape: Shape) -> Iterator[tuple[int, Box]]:
        yield 0, self.network.reads(box, shape)

    def worked_on(self, box: Box, shape: Shape) -> Box:
        return self.network.reads(box, shape)

    def region_shape(self, device: Device, is_smoothed: bool) -> Shape:
        return self.network.region_shape(device.region_probabilities() / self.class_count)

    def working_bytes(self, region: Box, shape: Shape, is_smoothed: bool) -> int:
        probabilities = _FLOAT * region.size * self.class_count * _COPIES_WHEN_SMOOTHED
        return _TENSORFLOW_BYTES + probabilities + self.network.working_bytes(region, shape)

    def probabilities(self, volume: Volume, box: Box, device: Device = CPU) -> Floats:
        return device.uploaded(self.network.probabilities(volume, box, device.name))
