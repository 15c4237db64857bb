"""TIFF slices and stacks, read page by page."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..arrays import Array
from ..errors import MummysegError
from .header import Header, damaged, not_grey

SUFFIXES = (".tif", ".tiff", ".btf")
_DISK_SECTOR = 512
_BLANK_RATIO = 30


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    faults = []

    # tifffile only logs a broken chain of pages, and then offers the pages before the break.
    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            faults.append(record)
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff
    except (MummysegError, PermissionError, MemoryError):
        raise
    except Exception as error:  # A parser fed rubbish may raise anything.
        raise damaged(path, f"unreadable as TIFF: {error}") from error
    finally:
        logger.removeFilter(note)
    if faults:
        raise damaged(path, "it is cut short, or ends in zeros")


def survey(path: Path) -> Header:
    with _opened(path) as tiff:
        first = tiff.pages.first
        if first.samplesperpixel > 1:
            raise not_grey(path, f"{first.samplesperpixel} colour channels")
        if not _is_one_slice(tiff) and sum(side > 1 for side in tiff.series[0].shape[:-2]) > 1:
            raise not_grey(path, f"channels or time points (axes {tiff.series[0].axes})")
        size = first.imagelength, first.imagewidth
        if (start := _unpaged_start(tiff)) is not None:
            pages, end = tiff.series[0].size // math.prod(size), start + tiff.series[0].nbytes
        else:
            pages, end = len(tiff.pages), max(_end_of(path, page, first) for page in tiff.pages)
        if end > tiff.filehandle.size:
            raise damaged(path, "it is cut short")
        return Header(pages, size, "uint8" if first.dtype == bool else str(first.dtype))


def _is_one_slice(tiff: tifffile.TiffFile) -> bool:
    """Its description may still speak of a whole stack, or name a thousand other files, and is best left unread."""
    first = tiff.pages.first
    has_room_for_more = tiff.filehandle.size - sum(first.databytecounts) >= first.nbytes
    return not tiff.pages.is_multipage and (first.is_ome or not has_room_for_more)


def _unpaged_start(tiff: tifffile.TiffFile) -> int | None:
    """Where the values start in a stack that lists only its first page, as ImageJ's do beyond 4 GB."""
    is_unpaged = not tiff.pages.is_multipage and not _is_one_slice(tiff) and tiff.series[0].is_truncated
    return tiff.series[0].dataoffset if is_unpaged else None


def _end_of(path: Path, page: Any, first: tifffile.TiffPage) -> int:
    if not page.dataoffsets:
        raise damaged(path, f"page {page.index + 1} is empty")
    if (page.shape, page.dtype) != (first.shape, first.dtype):
        raise MummysegError(
            f"Page {page.index + 1} of {path} is {page.shape} {page.dtype}, but page 1 is "
            f"{first.shape} {first.dtype}. Save the stack with pages of one size and type."
        )
    return int(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))))


def read(path: Path, pages: range) -> Iterator[Array]:
    with _opened(path) as tiff:
        first, start = tiff.pages.first, _unpaged_start(tiff)
        blank: dict[tuple[object, ...], Array] = {}
        for index in pages:
            if start is None:
                yield _decode(tiff.pages[index], blank)
            else:
                tiff.filehandle.seek(start + index * first.nbytes)
                stored = tiff.series[0].dtype.newbyteorder(tiff.byteorder)
                yield tiff.filehandle.read_array(stored, first.size).reshape(first.shape)


def _decode(page: Any, blank: dict[tuple[object, ...], Array]) -> Array:
    """Most of a label volume is one blank page over and over, which need only be decoded once."""
    if sum(page.databytecounts) > page.nbytes // _BLANK_RATIO:
        return np.asarray(page.asarray(maxworkers=1))
    segments = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts)
    key = page.keyframe.hash, *segments
    if key in blank:
        return blank[key]
    image = np.asarray(page.asarray(maxworkers=1))
    if not image.any():
        blank.clear()
        blank[key] = image
    return image


def check_tail(path: Path, image: Array) -> None:
    """Refuse a grey image whose copy stopped early and left zeros.

    Uncompressed TIFF has no end mark. Padding fills whole rows and a mask leaves zeros elsewhere
    too, so the sign of damage is zeros that set in mid-row in an image whose top row has none.
    """
    if image[-1, -1] or not image[0].all():
        return
    zeros = int(np.argmax(image.ravel()[::-1] != 0))
    last_row = image[-2 - zeros // image.shape[1] :][0]
    if zeros % image.shape[1] and last_row.all():
        with _opened(path) as tiff:
            tiff.filehandle.seek(max(tiff.filehandle.size - _DISK_SECTOR, 0))
            if tiff.pages.first.compression == tifffile.COMPRESSION.NONE and not any(tiff.filehandle.read()):
                raise damaged(path, "it ends in zeros; if they are real, save it compressed")
