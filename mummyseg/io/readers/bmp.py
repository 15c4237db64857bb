"""BMP slices, as SkyScan's NRecon writes them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from ...core.arrays import Array
from ..header import Header, Selection, parsing
from .png import grey_values, with_palette

SUFFIXES = (".bmp",)


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "BMP"), BmpImageFile(path) as image:
        header = Header(1, image.size[::-1], "uint8", len(image.getbands()))
        return (
            with_palette(header, np.array(image.getpalette(), np.uint8).reshape(-1, 3)) if image.mode == "P" else header
        )


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    with parsing(path, "BMP"), BmpImageFile(path) as image:
        yield grey_values(image, header)
