"""PNG slices."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ...arrays import Array
from ..header import Header, Pick, parsing

SUFFIXES = (".png",)


def survey(path: Path, pick: Pick) -> Header:
    # Not by Image.open, whose limit on pixels is below the slices of large scans.
    with parsing(path, "PNG"), PngImageFile(path) as image:
        stored = str(image.tile[0].args)
        samples = 2 if stored.startswith("LA") else len(image.getbands())
        palette = bytes(image.palette.palette) if image.mode == "P" and image.palette else b""
        header = Header(1, image.size[::-1], "uint16" if "16" in stored else "uint8", samples, palette=palette)
        image.verify()
        return header


def read(path: Path, header: Header, pages: range, pick: Pick) -> Iterator[Array]:
    with parsing(path, "PNG"):
        if header.samples > 1:  # Pillow would cut 16-bit colours to 8.
            yield imagecodecs.png_decode(path.read_bytes())[..., : header.samples]
        else:
            with PngImageFile(path) as image:
                yield np.asarray(image).astype(header.dtype, copy=False)
