"""PNG slices."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ...core.arrays import Array
from ..header import RAMPS, Header, Selection, parsing

SUFFIXES = (".png",)


def survey(path: Path, pick: Selection) -> Header:
    # Not by Image.open, whose limit on pixels is below the slices of large scans.
    with parsing(path, "PNG"), PngImageFile(path) as image:
        stored = str(image.tile[0].args)
        samples = 2 if stored.startswith("LA") else len(image.getbands())
        header = Header(1, image.size[::-1], "uint16" if "16" in stored else "uint8", samples)
        if image.mode == "P":
            header = with_palette(header, _palette(image))
        image.verify()
        return header


def with_palette(header: Header, colours: Array) -> Header:
    """`colours` is (index, 3). Optimisers store grey images by a palette, which then gives the values."""
    is_grey = not np.ptp(colours, axis=1).any() and colours.tobytes() not in RAMPS
    return replace(header, layout=colours[:, 0].tobytes()) if is_grey else replace(header, palette=colours.tobytes())


def grey_values(image: Any, header: Header) -> Array:
    """Of one of Pillow's images."""
    values = np.asarray(image).astype(header.dtype, copy=False)
    return np.frombuffer(header.layout, np.uint8)[values] if header.layout else values


def _palette(image: Any) -> Array:
    """What is transparent becomes black, and black paint then nearly so."""
    colours = np.frombuffer(image.palette.palette, np.uint8).reshape(-1, 3).copy()
    given = image.info.get("transparency", b"")
    if clear := [given] if isinstance(given, int) else [index for index, opacity in enumerate(given) if not opacity]:
        colours[~colours.any(axis=1), 2] = 1
        colours[clear] = 0
    return colours


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    with parsing(path, "PNG"):
        if header.samples > 1:  # Pillow would cut 16-bit colours to 8.
            yield imagecodecs.png_decode(path.read_bytes())[..., : header.samples]
        else:
            with PngImageFile(path) as image:
                yield grey_values(image, header)
