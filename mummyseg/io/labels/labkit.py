"""A labeling of Labkit: a list of voxels for each class, or a TIFF whose sidecar says what its values hold."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...core.geometry import as_shape
from ...core.text_files import read_values
from ..header import damaged, parsing
from ..opening import open_stack
from ..scan_info import ScanInfo
from ..stack import Stack
from .placing import Grid
from .segments import Segments, SliceMasks

_LARGEST_LIST = 2**27


def found_in(path: Path, scan: ScanInfo) -> Segments | None:
    if path.suffix.lower() == ".labeling":
        return _of_list(path)
    sidecar = path.with_name(f"{path.name}.labels")
    return _of_image(path, sidecar) if path.is_file() and sidecar.is_file() else None


def _of_list(path: Path) -> Segments:
    if path.stat().st_size > _LARGEST_LIST:
        raise InputError(f"{path} is over {_LARGEST_LIST >> 20} MiB. Save the labeling as TIFF in Labkit.")
    with parsing(path, "a labeling of Labkit"):
        content = json.loads(path.read_bytes())
        first, last = (np.array(content["interval"][end], int)[::-1] for end in ("min", "max"))
        if (last > first)[:-3].any():
            raise InputError(f"{path} has several time points or channels. Label the scan as one volume.")
        shape, colours = as_shape((1, *(last - first + 1))[-3:]), content.get("colors", {})
        classes = [
            ClassName(id=at, name=name[:200], colour=colours.get(name)) for at, name in enumerate(content["labels"], 1)
        ]
        listed = (np.array(each, int).reshape(-1, len(first))[:, ::-1] - first for each in content["labels"].values())
        voxels = [np.pad(each, ((0, 0), (1, 0)))[:, -3:] for each in listed]  # A picture is one slice.
    if any(((each < 0) | (each >= shape)).any() for each in voxels):
        raise damaged(path, "it lists voxels outside its interval")
    masks = partial(_listed, [each[np.argsort(each[:, 0])] for each in voxels], shape[1:])
    return Segments(Grid(path, shape), tuple(classes), masks, goes_by_name=True, are_strokes=True)


def _listed(voxels: list[Array], size: tuple[int, int]) -> Iterator[SliceMasks]:
    """From (voxel, z y and x) of each class, sorted by z."""

    def mask(own: Array, z: int) -> Array:
        inside = np.zeros(size, bool)
        inside[*own[slice(*np.searchsorted(own[:, 0], (z, z + 1))), 1:].T] = True
        return inside

    for z in sorted({z for each in voxels for z in np.unique(each[:, 0]).tolist()}):
        yield z, [(label, mask(each, z)) for label, each in enumerate(voxels, 1)]


def _of_image(path: Path, sidecar: Path) -> Segments:
    stack, content = open_stack(path, colours=True), read_values(sidecar)
    with parsing(sidecar, "Labkit's list of labels"):
        sets = [[str(name) for name in each] for each in content["labelSets"]]
        names = dict.fromkeys(name for each in sets for name in each)
        classes = tuple(ClassName(id=at, name=name[:200]) for at, name in enumerate(names, 1))
    values = [[value for value, each in enumerate(sets) if name in each] for name in names]
    masks = partial(_coded, stack, values, len(sets))
    return Segments(Grid(path, stack.shape), classes, masks, goes_by_name=True, are_strokes=True)


def _coded(stack: Stack, values: list[list[int]], count: int) -> Iterator[SliceMasks]:
    for z, image in enumerate(stack.slices()):
        if image.ndim > 2 or image.max() >= count:
            raise InputError(
                f"{stack.path} holds values that its .labels file lacks. Save it again, or move that away."
            )
        if image.any():
            yield z, ((label, np.isin(image, own)) for label, own in enumerate(values, 1))
