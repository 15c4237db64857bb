"""Voxels that are packed in one stream, as files that seek forwards only."""

import bz2
from typing import Any, BinaryIO, Literal

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

Packing = Literal["gzip", "bzip2", "zlib", "deflate", "HxByteRLE", "text"]
BEST_RATIOS: dict[Packing | None, float] = {
    None: 1,
    "gzip": 1100,
    "zlib": 1100,
    "deflate": 1100,
    "bzip2": np.inf,
    "HxByteRLE": 64,
    "text": 8,
}
"""The most bytes of voxels that a byte in a file can stand for."""
_PIECE, _TEXT_PIECE = 2**20, 2**16
_WINDOWS = {"zlib": 47, "deflate": -15}
"""zlib's codes for a stream with any header, and with none."""


def unpacked(file: BinaryIO, packing: Packing, dtype: str) -> Any:
    """The voxels' bytes, from where `file` stands."""
    if packing == "text":
        return _Text(file, dtype)
    if packing in _WINDOWS:
        return _Zlib(file, _WINDOWS[packing])
    openers: dict[Packing, Any] = {"gzip": gzip_ng.open, "bzip2": bz2.open, "HxByteRLE": _RunLengths}
    return openers[packing](file)


class _Stream:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._place = file, 0

    def tell(self) -> int:
        return self._place

    def seek(self, place: int) -> None:
        while self._place < place and len(self.read(min(place - self._place, _PIECE))):
            pass

    def read(self, size: int) -> Any:
        data = self._next(size)
        self._place += len(data)
        return data

    def _next(self, size: int) -> Any:
        """Fewer bytes only at the end."""
        raise NotImplementedError


class _Zlib(_Stream):
    def __init__(self, file: BinaryIO, window: int) -> None:
        super().__init__(file)
        self._stream = zlib_ng.decompressobj(window)

    def _next(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size and not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(_PIECE)
            data += (more := self._stream.decompress(packed, size - len(data)))
            if not packed and not more and not self._stream.eof:
                raise EOFError("it is cut short")
        return data


class _RunLengths(_Stream):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._packed = np.frombuffer(b"", np.uint8)
        self._spare = np.empty(0, np.uint8)  # Runs cross from one slice into the next.

    def _next(self, size: int) -> Any:
        from ..kernels.run_lengths import LONGEST_RUN, unpack_runs

        out, filled = np.empty(size + LONGEST_RUN, np.uint8), len(self._spare)
        out[:filled] = self._spare
        while True:
            used, filled = unpack_runs(self._packed, out, filled, size)
            self._packed = self._packed[used:]
            if filled >= size or not (more := self._file.read(_PIECE)):
                break
            self._packed = np.frombuffer(self._packed.tobytes() + more, np.uint8)
        self._spare = out[size:filled].copy()
        return out[: min(size, filled)]


class _Text(_Stream):
    """Numbers with white space between them, up to the mark of Amira's next section."""

    def __init__(self, file: BinaryIO, dtype: str) -> None:
        super().__init__(file)
        self._dtype, self._spare, self._has_ended = dtype, bytearray(), False

    def _next(self, size: int) -> bytearray:
        while len(self._spare) < size and not self._has_ended:
            text, mark, _ = (self._file.read(_TEXT_PIECE) + self._file.readline()).partition(b"@")
            self._has_ended = bool(mark or not text)
            if text.strip():
                self._spare += np.fromstring(text, self._dtype, sep=" ").tobytes()
        data, self._spare = self._spare[:size], self._spare[size:]
        return data
