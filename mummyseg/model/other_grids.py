"""A model at work on a scan with other voxels or another orientation than it was trained on."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from pydantic import Field, InstanceOf

from ..core.arrays import Floats, downloaded
from ..core.devices import CPU, Device
from ..core.geometry import Box, Shape, as_shape
from ..imaging.resampling import Grid, Resampled
from ..imaging.volumes import Excerpt, Levels, Volume
from ..postprocessing.islands import Islands
from .grey import GreyMap, GreyMapped
from .model import Model

_FLOAT = 4
# Of what is being resampled.
_COPIES = 3
_LARGEST_REGION = 256


class ModelOnGrid(Model):
    """Its boxes are the scan's. It sees the scan on a grid, and brings the probabilities back. It is never stored."""

    grid: InstanceOf[Grid] = Field(exclude=True)

    @cached_property
    def _plain(self) -> Model:
        return Model.model_construct(**{name: getattr(self, name) for name in Model.model_fields})

    def reads(self, box: Box, shape: Shape) -> dict[int, Box]:
        reads: dict[int, Box] = {}
        for level, read in itertools.starmap(self.grid.reads, self._own_reads(box).items()):
            reads[level] = read.joined(reads.get(level, read))
        return reads

    def _own_reads(self, box: Box) -> dict[int, Box]:
        return self._plain.reads(self.grid.under(box), self.grid.shape)

    def working_bytes(self, box: Box, shape: Shape) -> int:
        region = next(self._split(box, CPU))
        own, read = self.grid.under(region), (self._own_reads(region), self.reads(region, shape))
        floats = sum(each.size for boxes in read for each in boxes.values()) + len(self.classes) * (
            own.size + region.size
        )
        return self._plain.working_bytes(own, self.grid.shape) + _COPIES * _FLOAT * floats

    @contextmanager
    def view(self, levels: Levels, grey: GreyMap, box: Box, device: Device) -> Iterator[Volume]:
        """It stays in the host's memory, where it is resampled."""
        with device.turn():
            yield GreyMapped(Excerpt(levels, self.reads(box, levels.shape)), grey)

    def regions(self, volume: Volume, box: Box, device: Device = CPU) -> Iterator[tuple[Box, Floats]]:
        for region in self._split(box, device):
            own, excerpt = self.grid.under(region), Excerpt(Resampled(volume, self.grid), self._own_reads(region))
            with excerpt.on(device):
                parts = [(part, downloaded(each)) for part, each in self._plain.regions(excerpt, own, device)]
            if len(parts) == 1 and parts[0][1].size == len(self.classes):
                yield region, device.uploaded(parts[0][1])
                continue
            probabilities = np.empty((len(self.classes), *own.shape), np.float32)
            for part, values in parts:
                probabilities[:, *part.inside(own)] = values
            yield region, device.uploaded(self.grid.on_scan(probabilities, region))

    def _split(self, box: Box, device: Device) -> Iterator[Box]:
        """Into regions of about the usual size on the grid."""
        usual = np.multiply(self.predictor.region_shape(device, bool(self.field)), self.grid.steps)
        return box.split_evenly(as_shape(np.clip(usual[np.argsort(self.grid.axes)], 1, _LARGEST_REGION)))


def on_grid(model: Model, grid: Grid) -> ModelOnGrid:
    """Islands are removed on the scan's own grid, and keep their volumes."""
    voxel = grid.steps.prod()
    islands = model.islands and Islands(**{name: round(voxels * voxel) for name, voxels in model.islands})
    return ModelOnGrid.model_construct(**dict(model) | {"islands": islands, "grid": grid})
