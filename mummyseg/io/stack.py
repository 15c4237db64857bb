"""A volume as the user keeps it: a folder of slices or one multi-page file. Used for scans and labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import MummysegError
from ..geometry import Shape, describe_shape
from . import jpeg2000, tiff
from .header import Header, damaged, not_grey
from .numbering import in_slice_order

LARGEST_SLICE = 20_000**2
MOST_SLICES = 1_000_000

_FORMATS = {suffix: reader for reader in (jpeg2000, tiff) for suffix in reader.SUFFIXES}


@dataclass(frozen=True)
class Pages:
    """Consecutive slices in one file."""

    path: Path
    pages: range
    header: Header

    def read(self) -> Iterator[Array]:
        for image in _FORMATS[self.path.suffix.lower()].read(self.path, self.pages):
            if image.shape != self.header.size:
                raise damaged(self.path, f"it decodes to {describe_shape(image.shape)}, against its header")
            yield image.astype(self.header.dtype, copy=False)

    def read_grey(self) -> Iterator[Array]:
        """As `read`, with the checks that suit a scan but not labels."""
        for page, image in zip(self.pages, self.read(), strict=True):
            if image.dtype.kind == "f" and not np.isfinite(image).all():
                raise MummysegError(
                    f"{self.path} (page {page + 1}) holds NaN or infinity. Replace them with the grey of air."
                )
            if self.path.suffix.lower() in tiff.SUFFIXES:
                tiff.check_tail(self.path, image)
            yield image

    def identity(self) -> tuple[object, ...]:
        """Changes whenever the content may have: `ctime` catches tools that keep the old `mtime`."""
        stat = self.path.stat()
        return self.path.name, self.pages.start, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class Stack:
    path: Path
    files: list[Path]
    header: Header

    @property
    def shape(self) -> Shape:
        return len(self.files) * self.header.pages, *self.header.size

    def part(self, start: int, stop: int) -> list[Pages]:
        if len(self.files) == 1:
            return [Pages(self.files[0], range(start, stop), self.header)]
        return [Pages(path, range(1), self.header) for path in self.files[start:stop]]

    def slice(self, z: int) -> Array:
        (image,) = self.part(z, z + 1)[0].read()
        return image

    def slices(self) -> Iterator[Array]:
        for pages in self.part(0, self.shape[0]):
            yield from pages.read()


def open_stack(path: Path) -> Stack:
    """Check every header, and decode nothing."""
    files = _files_of(path.absolute())
    headers = {file: _FORMATS[file.suffix.lower()].survey(file) for file in files}
    usual = Counter(headers.values()).most_common(1)[0][0]
    for file, header in headers.items():
        if header.pages > 1 and len(files) > 1:
            raise MummysegError(f"{file} has {header.pages} pages. Give that file alone, or move it away.")
        if header != usual:
            raise MummysegError(
                f"{file} is {describe_shape(header.size)} {header.dtype}, but the other slices are "
                f"{describe_shape(usual.size)} {usual.dtype}. Replace it, or move it away."
            )
    stack = Stack(path.absolute(), files, usual)
    if np.dtype(usual.dtype).kind not in "iuf":
        raise not_grey(files[0], f"{usual.dtype} values")
    if not 0 < usual.size[0] * usual.size[1] <= LARGEST_SLICE or stack.shape[0] > MOST_SLICES:
        raise MummysegError(
            f"{path} declares {describe_shape(stack.shape)} voxels; the limits are {MOST_SLICES:,} slices "
            f"of {LARGEST_SLICE:,} pixels. Crop or bin it."
        )
    return stack


def _files_of(path: Path) -> list[Path]:
    if not path.exists():
        raise MummysegError(f"{path} does not exist. Check the path.")
    candidates = [file for file in path.iterdir() if not file.name.startswith(".")] if path.is_dir() else [path]
    files = [file for file in candidates if file.suffix.lower() in _FORMATS and not file.is_dir()]
    if not files:
        raise MummysegError(
            f"{path} {'holds' if path.is_dir() else 'is'} no JPEG 2000 or TIFF image. "
            "Give a folder of .jp2 or .tif slices, or a multi-page TIFF."
        )
    return in_slice_order(files)
