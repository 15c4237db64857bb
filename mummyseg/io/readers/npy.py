"""A NumPy array, as napari and ilastik export it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ..header import Axes, Header, Selection, parsing
from ..raw import Raw

SUFFIXES = (".npy",)
_MOST_CHANNELS = 4


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "a NumPy array"):
        array = np.lib.format.open_memmap(path, "r")
    if not array.flags.c_contiguous:
        raise InputError(f"{path} is stored in Fortran's order. Save `np.ascontiguousarray` of it.")
    has_colours = array.ndim > 3 and array.shape[-1] <= _MOST_CHANNELS  # ilastik's channels come last.
    axes = Axes.of(path, ("tzyxs" if has_colours else "tczyx")[-array.ndim :], array.shape)
    return Raw(path, axes, array.dtype.str, array.offset).header()


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    yield from header.layout.read(pages, pick)
