"""A data set in an HDF5 file, by h5py."""

import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...errors import MummysegError
from ...placement import Placement
from ..header import Axes, Header, Pick, chosen_series, damaged, parsing, stamp

SUFFIXES = (".h5", ".hdf", ".hdf5", ".nxs")
_ASEMI_VOLUME = "volume/scale_0"
_MOST_COLOURS = 4

logger = logging.getLogger(__name__)


def survey(path: Path, pick: Pick) -> Header:
    import h5py

    with parsing(path, "HDF5"), h5py.File(path, locking=False) as file:
        found = dict(_data_sets(path, file, "", set()))
        images = {name: each for name, each in found.items() if each.ndim >= 2 and each.dtype.kind in "biuf"}
        names = [name for name in images if images[name].ndim >= 3] or list(images)
        if not names:
            raise MummysegError(f"{path} holds no data set of grey values. Give the file with the volume.")
        name = names[chosen_series(path, names, pick.series or (_ASEMI_VOLUME if _ASEMI_VOLUME in names else None))]
        data = images[name]
        _check_is_stored(path, data)
        axes = Axes.of(path, _axis_names(data), data.shape)
        placement = Placement.of(data.attrs.get("element_size_um", ()), "um")
        buffer = axes.bytes_read_at_once(data.dtype)
        return axes.header(
            data.dtype,
            placement=placement,
            companions=str(stamp(Path(data.file.filename))),
            reader_bytes=buffer,
            layout=(name, axes),
        )


def _data_sets(path: Path, group: Any, prefix: str, met: set[Any]) -> Iterator[tuple[str, Any]]:
    """Each once, also behind links to other files."""
    import h5py

    for name in group:
        if (item := group.get(name)) is None:
            if isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
                raise MummysegError(f"{path} keeps {prefix}{name} in {link.filename}, which is missing. Copy it there.")
        elif item not in met:
            met.add(item)
            if isinstance(item, h5py.Group):
                yield from _data_sets(path, item, f"{prefix}{name}/", met)
            elif isinstance(item, h5py.Dataset):
                yield prefix + name, item


def _check_is_stored(path: Path, data: Any) -> None:
    """HDF5 gives zeros for what is not there."""
    if data.is_virtual:
        for source in data.virtual_sources():
            if source.file_name != "." and not (path.parent / source.file_name).exists():
                raise MummysegError(f"{path} keeps voxels in {source.file_name}, which is missing. Copy it there.")
    elif not data.id.get_storage_size():
        raise damaged(path, f"nothing was written to {data.name}")
    elif data.chunks and (stored := data.id.get_num_chunks()) < (
        count := math.prod(-(-np.array(data.shape) // data.chunks))
    ):
        logger.warning("Only %d of the %d chunks of %s were written. The others count as blank.", stored, count, path)


def _axis_names(data: Any) -> str:
    if "axistags" in data.attrs:  # As ilastik writes them.
        return "".join(axis["key"] for axis in json.loads(data.attrs["axistags"])["axes"])
    if all(labels := [axis.label.lower() for axis in data.dims]) and {*"yx"} <= set(labels) <= {*"tczyx"}:
        return "".join(labels)
    return ("tzyxc" if data.ndim > 3 and data.shape[-1] <= _MOST_COLOURS else "tczyx")[-data.ndim :]


def read(path: Path, header: Header, pages: range, pick: Pick) -> Iterator[Array]:
    import h5py

    name, axes = header.layout
    with parsing(path, "HDF5"), h5py.File(path, locking=False) as file:
        yield from axes.pages(file[name], pages, pick)
