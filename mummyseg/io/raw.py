"""Voxels that lie one after another in a file, plain or as one compressed stream."""

import bz2
import math
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from ..core.arrays import Array
from ..core.errors import InputError
from .header import Axes, Header, Selection, damaged, parsing, stamp

_BEST_DEFLATE_RATIO = 1100
_PIECE, _ANY_HEADER = 2**20, 47
_LONGEST_DESCRIPTION = 2**20
# A worker's blocks come in rising order, so with the stream kept open it passes through the file only once.
_kept = threading.local()


@dataclass(frozen=True)
class Raw:
    path: Path
    axes: Axes
    """They end in y, x and perhaps s."""
    dtype: str
    """With its byte order."""
    start: int = 0
    """Of the values, or of the compressed stream."""
    compression: Literal["gzip", "bzip2", "zlib"] | None = None
    skipped: int = 0
    """Bytes before the values within the stream."""

    @property
    def bytes(self) -> int:
        return math.prod(self.axes.shape) * np.dtype(self.dtype).itemsize

    def header(self, dtype: Any = None, **others: Any) -> Header:
        held = self.path.stat().st_size - self.start
        if held * {None: 1, "bzip2": math.inf}.get(self.compression, _BEST_DEFLATE_RATIO) < self.bytes:
            raise damaged(self.path, f"it has {held:,} bytes for {self.bytes:,} of declared voxels")
        others = {"companions": str(stamp(self.path)), "is_stream": bool(self.compression), "layout": self} | others
        return self.axes.header(dtype or self.dtype, **others)

    def read(self, pages: range, pick: Selection) -> Iterator[Array]:
        outer = self.axes.names.index("y")
        shape, key = self.axes.shape[outer:], (self, stamp(self.path))
        size = math.prod(shape) * np.dtype(self.dtype).itemsize
        with parsing(self.path, self.compression or "raw data"):
            for z in pages:
                place = np.ravel_multi_index(self.axes.index(z, pick)[:outer], self.axes.shape[:outer]) if outer else 0
                if len(data := self._bytes_at(key, int(place) * size, size)) < size:
                    raise damaged(self.path, "it is cut short")
                yield np.frombuffer(data, self.dtype).reshape(shape)

    def _bytes_at(self, key: object, offset: int, size: int) -> Any:
        if not self.compression:
            return np.fromfile(self.path, np.uint8, size, offset=self.start + offset)
        held = vars(_kept).pop("stream", None)
        if held and (held[0] != key or held[2].tell() > self.skipped + offset):
            held = held[1].close()
        if not held:
            file = self.path.open("rb")
            file.seek(self.start)
            held = key, file, _DECOMPRESSORS[self.compression](file)
        held[2].seek(self.skipped + offset)
        data = held[2].read(size)
        if offset + size < self.bytes:
            _kept.stream = held
        else:
            with held[1]:
                held[2].read(1)  # Reaching the end tests the checksum.
        return data


class _ZlibFile:
    """What `gzip.open` gives, for a stream without gzip's header. It seeks forwards only."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._stream, self._place = file, zlib_ng.decompressobj(_ANY_HEADER), 0

    def tell(self) -> int:
        return self._place

    def seek(self, place: int) -> None:
        while self._place < place and self.read(min(place - self._place, _PIECE)):
            pass

    def read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size and not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(_PIECE)
            data += (unpacked := self._stream.decompress(packed, size - len(data)))
            if not packed and not unpacked and not self._stream.eof:
                raise EOFError("it is cut short")
        self._place += len(data)
        return data


_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip_ng.open, "bzip2": bz2.open, "zlib": _ZlibFile}


def read_sections(path: Path) -> dict[str, dict[str, str]]:
    """The `key=value` lines of a scanner's text file, by section and key in lower case. The first section is "".

    configparser would stop at the free text between them. Scanners write in Windows' own encoding.
    """
    sections: dict[str, dict[str, str]] = {"": {}}
    fields = sections[""]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in map(str.strip, file.read(_LONGEST_DESCRIPTION).splitlines()):
            if title := re.match(r"\[(.*)]", line):
                fields = sections.setdefault(title[1].lower(), {})
            elif re.match(r"\w.*=", line):
                key, _, value = line.partition("=")
                fields[key.strip().lower()] = value.strip()
    return sections


def data_file(header: Path, name: str) -> Path:
    """The file that a header names. It must lie in or below the header's folder, where a path from another
    computer is looked for by its last part, in any letter case."""
    named, last = header.parent / name, name.replace("\\", "/").rpartition("/")[2].casefold()
    if named.is_file() and not Path(name).is_absolute() and ".." not in Path(name).parts:
        return named
    for file in sorted(header.parent.iterdir()):
        if file.name.casefold() == last and file.is_file():
            return file
    raise InputError(f"{header} keeps its voxels in {name}, which is not beside it. Copy that file there.")
