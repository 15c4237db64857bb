"""Some slices of a scan as the project stores them: with their padding and their gaps filled."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ..core.arrays import Array
from ..core.keys import digest
from ..imaging.no_data import GreyLimits, fill_no_data, surveyed_slices
from .cut import Cut
from .readers import dicom
from .stack import Pages, Stack

# A worker surveys a scan once, and not for each slab.
_surveyed: dict[str, GreyLimits | None] = {}


@dataclass(frozen=True)
class Slab:
    """It is small enough to send to a worker, however many files the scan has."""

    heights: range
    """In the files."""
    sources: list[Pages]
    single: dict[int, Pages]
    """By z: its own slices, one on each side, and the surveyed ones."""
    surveyed: list[int]
    cut: Cut | None

    @classmethod
    def of(cls, stack: Stack, start: int, stop: int) -> Self:
        """`start` and `stop` count the project's slices."""
        every, own = stack.heights(0, stack.stored_shape[0]), stack.heights(start, stop)
        sources = stack.part(own.start, own.stop)
        if stack.header.dtype.startswith("uint"):  # These have no gaps.
            return cls(own, sources, {}, [], stack.cut)
        surveyed = [every[z] for z in surveyed_slices(len(every))]
        near = range(max(own.start - 1, every.start), min(own.stop + 1, every.stop))
        return cls(own, sources, {z: stack.part(z, z + 1)[0] for z in (*near, *surveyed)}, surveyed, stack.cut)

    def slices(self) -> Iterator[Array]:
        """Each as (y, x)."""
        return self.cut.binned(self._filled()) if self.cut else self._filled()

    def _filled(self) -> Iterator[Array]:
        images = (image for source in self.sources for image in _unpadded(source))
        if not self.single:
            yield from images
            return
        before = None
        for z, (image, after) in zip(self.heights, itertools.pairwise(itertools.chain(images, [None])), strict=True):
            assert image is not None
            beside = self._beside({z + 1: after, z - 1: before})
            yield fill_no_data(image, self.limits, self.sources[0].pick.nan, beside)
            before = image

    def limits(self) -> GreyLimits | None:
        """Those of the whole scan."""
        if self._key not in _surveyed:
            _surveyed[self._key] = GreyLimits.of(image for z in self.surveyed for image in _unpadded(self.single[z]))
        return _surveyed[self._key]

    @cached_property
    def _key(self) -> str:
        return digest([(str(self.single[z].path), self.single[z].identity()) for z in self.surveyed])

    def _beside(self, held: dict[int, Array | None]) -> Iterator[Array]:
        """Only those beyond the slab are read, since going back in a compressed stream means starting it again."""
        for z, image in held.items():
            if z in self.single:
                yield from _unpadded(self.single[z]) if image is None else [image]


def _unpadded(source: Pages) -> Iterator[Array]:
    for page, image in zip(source.pages, source.read_grey(), strict=True):
        yield dicom.without_padding(image, source.header, page) if source.format == "dicom" else image
