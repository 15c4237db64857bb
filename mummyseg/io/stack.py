"""A volume as the user keeps it, in any format, read slice by slice. Used for scans and labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.geometry import Shape, describe_shape
from ..imaging.no_data import has_data
from .header import Header, Selection, damaged, stamp
from .numbering import Numbering
from .readers import reader_named


@dataclass(frozen=True)
class Pages:
    """Consecutive slices in one file."""

    path: Path
    format: str
    pages: range
    header: Header
    pick: Selection

    def read(self) -> Iterator[Array]:
        """With colours as a last axis, if there are any and none is picked."""
        return map(self._calibrated, self._decoded())

    def read_grey(self) -> Iterator[Array]:
        """As `read`, with the checks that suit a scan but not labels."""
        for stored in self._decoded():
            if self.format == "tiff" and self.header.samples == 1:
                reader_named("tiff").check_tail(self.path, stored)
            image = self._calibrated(stored)
            if self.header.is_grey:
                if not is_grey(image):
                    raise InputError(f"{self.path} holds colours, unlike other slices. Pick one with --channel.")
                image = image[..., 0]
            if self.pick.nan is not None and image.dtype.kind == "f" and not np.isfinite(image).all():
                image = np.where(np.isfinite(image), image, image.dtype.type(self.pick.nan))
            yield image

    def identity(self) -> tuple[object, ...]:
        others = self.header.companions, self.pick.key, self.header.conversion
        return self.path.name, self.pages.start, *stamp(self.path), *filter(None, others)

    def _decoded(self) -> Iterator[Array]:
        header = self.header
        for image in reader_named(self.format).read(self.path, header, self.pages, self.pick):
            if image.shape[:2] != header.size or image.size != np.prod(header.size) * header.samples:
                raise damaged(self.path, f"it decodes to {describe_shape(image.shape)}, against its header")
            if image.ndim > 2 and (header.samples == 1 or self.pick.channel):
                image = image[..., (self.pick.channel or 1) - 1 if header.samples > 1 else 0]
            yield image

    def _calibrated(self, image: Array) -> Array:
        if self.header.calibration:
            image = self.header.calibration.table[image]
        with np.errstate(over="ignore"):  # What overflows marks missing data.
            return image.astype(self.header.dtype, copy=False)


def is_grey(image: Array) -> bool:
    """Whether red, green and blue of a (y, x, colour) image are equal."""
    return np.array_equal(image[..., 0], image[..., 1]) and np.array_equal(image[..., 0], image[..., 2])


@dataclass(frozen=True)
class Stack:
    path: Path
    runs: Sequence[Pages]
    """One for the whole volume, or one for each slice."""
    header: Header
    numbering: Numbering = field(default_factory=Numbering)
    pick: Selection = field(default_factory=Selection)

    @property
    def shape(self) -> Shape:
        return len(self.runs) * len(self.runs[0].pages), *self.header.size

    def part(self, start: int, stop: int) -> list[Pages]:
        if len(self.runs) == 1:
            return [replace(self.runs[0], pages=self.runs[0].pages[start:stop])]
        return list(self.runs[start:stop])

    def grey_slice(self, z: int) -> Array:
        (image,) = self.part(z, z + 1)[0].read_grey()
        return image

    def slices(self) -> Iterator[Array]:
        for pages in self.runs:
            yield from pages.read()

    def with_headers(self, change: Callable[[Header], Header]) -> "Stack":
        runs = [replace(run, header=change(run.header)) for run in self.runs]
        return replace(self, runs=runs, header=change(self.header))

    def probe(self) -> None:
        """Refuse a scan without any data. Nearly always, its first slice settles that."""
        images = (self.grey_slice(z) for z in range(self.shape[0]))
        if np.dtype(self.header.dtype).kind == "f" and not any(map(has_data, images)):
            raise InputError(f"{self.path} holds only NaN, infinity or numbers beyond 1e19. Export it again.")
