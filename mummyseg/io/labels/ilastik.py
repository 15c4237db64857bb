"""The strokes in a pixel classification project of ilastik, which keeps them in small boxes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.classes import ClassName
from ...core.errors import InputError, MummysegError
from ...core.geometry import Box, Shape, as_shape
from ..header import Axes, Selection, damaged, parsing
from ..scan_info import ScanInfo
from .placing import Grid
from .segments import Segments, SliceMasks

_STROKES, _IMAGE = "PixelClassification/LabelSets/labels000", "Input Data/infos/lane0000/Raw Data"


def found_in(path: Path, scan: ScanInfo) -> Segments | None:
    if path.suffix.lower() != ".ilp":
        return None
    import h5py

    with parsing(path, "an ilastik project"), h5py.File(path, locking=False) as file:
        if _STROKES not in file or f"{_IMAGE}/shape" not in file or len(file[_STROKES].parent) > 1:
            raise _must_export(path)
        image = _axes(path, file[f"{_IMAGE}/axistags"][()], file[f"{_IMAGE}/shape"][()])
        shape, boxes = as_shape(image[name] for name in "zyx"), {}
        for name, block in file[_STROKES].items():
            if "axistags" not in block.attrs or image["t"] > 1:
                raise _must_export(path)
            axes = _axes(path, block.attrs["axistags"], block.shape)
            starts = dict(
                zip(axes.names, map(int, re.findall(r"([0-9]+):", str(block.attrs["blockSlice"]))), strict=True)
            )
            box = Box.of(axes[each] for each in "zyx").moved(as_shape(starts.get(each, 0) for each in "zyx"))
            if box != box.clipped(shape):
                raise damaged(path, "it has strokes outside its image")
            boxes[name] = box, axes
        legend = zip(
            file["PixelClassification/LabelNames"].asstr(), file["PixelClassification/LabelColors"], strict=True
        )
        classes = tuple(
            ClassName(id=at, name=name[:200] or None, colour=colour.tolist())
            for at, (name, colour) in enumerate(legend, 1)
        )
    return Segments(Grid(path, shape), classes, partial(_masks, path, shape, boxes), are_strokes=True)


def _axes(path: Path, tags: Any, shape: Any) -> Axes:
    return Axes.of(path, [axis["key"] for axis in json.loads(tags)["axes"]], shape)


def _masks(path: Path, shape: Shape, boxes: dict[str, tuple[Box, Axes]]) -> Iterator[SliceMasks]:
    import h5py

    by_slice = defaultdict(list)
    for name, (box, _) in boxes.items():
        for z in range(*box.ranges[0]):
            by_slice[z].append(name)
    with parsing(path, "an ilastik project"), h5py.File(path, locking=False) as file:
        for z, names in sorted(by_slice.items()):
            ids = np.zeros(shape[1:], np.uint8)
            for name in names:
                box, axes = boxes[name]
                (own,) = axes.pages(file[_STROKES][name], range(z - box.start[0], z - box.start[0] + 1), Selection())
                np.copyto(ids[box.slices[1:]], own, where=own > 0)
            yield z, [(int(label), ids == label) for label in np.unique(ids[ids > 0])]


def _must_export(path: Path) -> MummysegError:
    return InputError(
        f"{path} is no pixel classification of one volume, saved by ilastik 1.4 or later. In ilastik, export its "
        "Labels or its Simple Segmentation as HDF5."
    )
