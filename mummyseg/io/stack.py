"""A volume as the user keeps it, in any format, read slice by slice. Used for scans and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import MummysegError
from ..geometry import Shape, describe_shape
from .header import Header, Pick, damaged, stamp
from .numbering import Numbering
from .readers import reader_named


@dataclass(frozen=True)
class Pages:
    """Consecutive slices in one file."""

    path: Path
    format: str
    pages: range
    header: Header
    pick: Pick

    def read(self) -> Iterator[Array]:
        """With colours as a last axis, if there are any and none is picked."""
        header = self.header
        for image in reader_named(self.format).read(self.path, header, self.pages, self.pick):
            if image.shape[:2] != header.size or image.size != np.prod(header.size) * header.samples:
                raise damaged(self.path, f"it decodes to {describe_shape(image.shape)}, against its header")
            if image.ndim > 2 and (header.samples == 1 or self.pick.channel):
                image = image[..., (self.pick.channel or 1) - 1 if header.samples > 1 else 0]
            yield image.astype(header.dtype, copy=False)

    def read_grey(self) -> Iterator[Array]:
        """As `read`, with the checks that suit a scan but not labels."""
        for page, image in zip(self.pages, self.read(), strict=True):
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                if self.pick.nan is None:
                    raise MummysegError(
                        f"{self.path} (page {page + 1}) holds NaN or infinity. Give --nan with the grey value of air."
                    )
                image = np.where(np.isfinite(image), image, image.dtype.type(self.pick.nan))
            if self.format == "tiff" and self.header.samples == 1:
                reader_named("tiff").check_tail(self.path, image)
            yield image

    def identity(self) -> tuple[object, ...]:
        others = self.header.companions, None if self.pick == Pick() else str(self.pick)
        return self.path.name, self.pages.start, *stamp(self.path), *filter(None, others)


@dataclass(frozen=True)
class Stack:
    path: Path
    runs: Sequence[Pages]
    """One for the whole volume, or one for each slice."""
    header: Header
    numbering: Numbering = field(default_factory=Numbering)
    pick: Pick = field(default_factory=Pick)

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

    def probe(self) -> None:
        """Meet NaN now where that is cheap: it mostly fills the corners of every slice."""
        if np.dtype(self.header.dtype).kind == "f":
            for z in {0, 0 if self.header.is_stream else self.shape[0] // 2}:
                self.grey_slice(z)
