"""JPEG 2000 slices. glymur reads the headers; imagecodecs, which needs no system library, decodes."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import imagecodecs

from ...core.arrays import Array
from ..header import Header, Selection, damaged

SUFFIXES = (".jp2", ".j2k", ".j2c", ".jpc", ".jpx", ".jpf")
_END_OF_CODESTREAM = b"\xff\xd9"
_TAIL = 16  # Some writers pad with a few zeros after the end mark.


def survey(path: Path, pick: Selection) -> Header:
    with warnings.catch_warnings(action="ignore"):  # glymur warns of harmless metadata faults.
        import glymur  # Slow to import, and workers only decode.

        try:
            image = glymur.Jp2kr(path)
            size = next(part for part in image.codestream.segment if part.marker_id == "SIZ")
        except Exception as error:  # A parser fed rubbish may raise anything.
            raise damaged(path, "its JPEG 2000 header is unreadable") from error
    _check_ending(path, [box.offset + box.length for box in image.box if box.box_id == "jp2c"])
    bits = next(bits for bits in (8, 16, 32, 64) if size.bitdepth[0] <= bits)
    dtype = f"int{bits}" if size.signed[0] else f"uint{bits}"
    return Header(1, (size.ysiz - size.yosiz, size.xsiz - size.xosiz), dtype, len(size.bitdepth))


def _check_ending(path: Path, codestream_ends: list[int]) -> None:
    # Decoders turn a zero-filled tail into a wrong picture without complaint.
    with path.open("rb") as file:
        file.seek(min(codestream_ends, default=path.stat().st_size) - _TAIL)
        if not file.read(_TAIL).rstrip(b"\0").endswith(_END_OF_CODESTREAM):
            raise damaged(path, "it is cut short, or ends in zeros")


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield decode(path)


def decode(path: Path) -> Array:
    try:
        return imagecodecs.jpeg2k_decode(path.read_bytes(), numthreads=1)
    except imagecodecs.Jpeg2kError as error:
        raise damaged(path, error) from error
