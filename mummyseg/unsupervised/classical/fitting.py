"""Choosing a sample of the whole scan, and fitting a method to it once, so that classes mean the same everywhere."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import SerializeAsAny

from ...core.arrays import Array, Bytes, Floats
from ...core.errors import ArgumentError
from ...core.geometry import Box, Shape, as_shape
from ...core.records import Record
from ...imaging.filters import trimmed
from ...imaging.volumes import Sliceable
from . import borders
from .base import SLOPE_HALO, Method, Sample, on_plateaus
from .domains import Domain

_SAMPLE_VOXELS = 2**22
_COPIES_OF_A_TILE = 8
_TILE: Shape = (8, 32, 64)
# Steps of these sizes fill a cube evenly: they are powers of the root of x⁴ = x + 1.
_STEPS = 1.2207440846 ** -np.arange(1, 4)


def sample_boxes(shape: Shape, halo: Shape) -> list[Box]:
    """All of a small scan. Tiles grow with the halo, which would otherwise be most of the work."""
    if math.prod(shape) <= _SAMPLE_VOXELS:
        return [Box.of(shape)]
    tile = np.minimum(np.maximum(_TILE, halo), shape)
    places = (0.5 + np.arange(max(_SAMPLE_VOXELS // tile.prod(), 8))[:, None] * _STEPS) % 1
    starts = (places * shape - tile / 2).clip(0, shape - tile).astype(int)
    return [Box(as_shape(start), as_shape(start + tile)) for start in starts]


def sample_tiles(scan: Sliceable, boxes: Sequence[Box], domain: Domain) -> tuple[Floats, Array]:
    """Their values in the domain, and their plateaus."""
    around = [domain.read(scan, box.grown(SLOPE_HALO)) for box in boxes]
    return np.array([trimmed(each, SLOPE_HALO) for each in around]), np.array([on_plateaus(each) for each in around])


def fitted(kind: str, sample: Sample, count: int) -> Method:
    if (greys := len(sample.plateaus.counts)) < count:
        mend = f"Give --classes {greys}, or --thresholds" if greys > 1 else "Check the scan"
        raise ArgumentError(f"All but a few voxels have just {greys} grey values, too few for {count} classes. {mend}.")
    return Method.member(kind).fitted(sample, count)


class Segmenter(Record):
    domain: SerializeAsAny[Domain]
    method: SerializeAsAny[Method]
    local: borders.LocalBorders | None = None

    def with_local_borders(self, sample: Sample) -> Self:
        return self.model_copy(update={"local": borders.LocalBorders.of(sample.values, self.method.borders)})

    @property
    def halo(self) -> Shape:
        """In the domain."""
        return as_shape(np.maximum(self.method.halo, borders.HALO if self.local else 0))

    def reads(self, box: Box) -> Box:
        """What labelling `box` reads of the scan."""
        return self.domain.source(box.grown(self.halo))

    def working_bytes(self, box: Box) -> int:
        return 4 * _COPIES_OF_A_TILE * self.reads(box).size

    def label(self, scan: Sliceable, box: Box) -> tuple[Bytes, Floats]:
        """Ids from 1 by rising grey, and the values that they go by."""
        held = box.grown(self.halo)
        values = self.domain.read(scan, held)
        classes = self.method.classes(values[box.grown(self.method.halo).inside(held)])
        if self.local:
            classes = self.local.moved(classes, values[box.grown(borders.HALO).inside(held)])
        return classes + np.uint8(1), values[box.inside(held)]
