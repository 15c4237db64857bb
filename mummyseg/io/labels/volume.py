"""A volume of labels in a file or folder, read slice by slice."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ..stack import Stack
from .colours import Picture

_ROUNDING = 0.02
"""How far from its id a label may be that was stored as a scaled integer."""


@dataclass(frozen=True)
class LabelVolume:
    stack: Stack
    flipped: tuple[bool, ...]
    """By axis: whether the file runs against the scan."""
    depth: int
    """Of the whole."""
    first: int = 0
    """Where this part starts in the file."""
    listed: tuple[ClassName, ...] | None = None
    """If given, its first labelled slice is checked for soft edges, which these classes are not."""

    def parts(self, depth: int) -> Iterator["LabelVolume"]:
        for start in range(0, self.depth, depth):
            yield replace(self, stack=replace(self.stack, runs=self.stack.part(start, start + depth)), first=start)

    @property
    def heights(self) -> range:
        """Of its slices in the scan."""
        count = self.stack.shape[0]
        start = self.depth - self.first - count if self.flipped[0] else self.first
        return range(start, start + count)

    def images(self) -> Iterator[tuple[int, Array]]:
        """Those that are not blank, each with its z in the scan."""
        blank, listed = None, self.listed
        for index, image in enumerate(self.stack.slices(), self.first):
            if image is blank or not (image := whole_numbers(image)).any():
                blank = image
                continue
            image = np.flip(image, tuple(axis for axis in (0, 1) if self.flipped[axis + 1]))
            z = self.depth - 1 - index if self.flipped[0] else index
            if listed is not None:
                Picture(f"Slice {z + 1} of {self.stack.path}", image, b"").check_edges(listed)
                listed = None
            yield z, image

    def masks(self) -> Iterator[tuple[int, Iterator[tuple[int, Array]]]]:
        """Of a file with segments: each z that is not blank, with the ids and their (y, x) masks."""

        def of_slice(layers: Array) -> Iterator[tuple[int, Array]]:
            for label, layer, value in self.stack.header.segments:
                yield label, layers[..., layer] != 0 if value is None else layers[..., layer] == value

        return ((z, of_slice(np.atleast_3d(image))) for z, image in self.images())


def whole_numbers(image: Array) -> Array:
    """Round labels that scaling has left just beside their ids, such as 1.00002."""
    if image.dtype.kind != "f":
        return image
    rounded = np.rint(image)
    return rounded if np.allclose(image, rounded, rtol=0, atol=_ROUNDING) else image
