"""A data set in an HDF5 file, by h5py."""

import contextlib
import json
import logging
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..header import Axes, Header, Selection, chosen_series, damaged, parsing, stamp

SUFFIXES = (".h5", ".hdf", ".hdf5", ".nxs")
_ASEMI_VOLUME = "volume/scale_0"
_MOST_COLOURS = 4
_BIGDATAVIEWER = re.compile(r"t\d+/s(?P<setup>\d+)/(?P<level>\d+)/cells")
# Beside the radiographs of NXtomo and of Data Exchange.
_RADIOGRAPH_MARKS = {"image_key", "data_white", "data_dark"}

logger = logging.getLogger(__name__)


def survey(path: Path, pick: Selection) -> Header:
    import h5py

    with parsing(path, "HDF5"), h5py.File(path, locking=False) as file:
        found = dict(_data_sets(path, file, "", set()))
        images = {name: each for name, each in found.items() if each.ndim >= 2 and each.dtype.kind in "biuf"}
        names = [name for name in images if images[name].ndim >= 3] or list(images)
        if not names:
            raise InputError(f"{path} holds no data set of grey values. Give the file with the volume.")
        name = names[chosen_series(path, names, pick.series or _usual_volume(names))]
        data = images[name]
        if not pick.series and (marks := _RADIOGRAPH_MARKS.intersection(data.parent)):
            raise InputError(
                f"{path} holds radiographs, not slices: {name} has {min(marks)} beside it. Give the reconstruction, "
                f"or `--series {name}` if this is one."
            )
        _check_is_stored(path, data)
        _check_filters(path, data)
        axes = Axes.of(path, _axis_names(data), data.shape)
        placement = Placement.of(data.attrs.get("element_size_um", ()), "um")
        is_unsigned = _text(data, "_Unsigned", "false") == "true"
        if (cells := _BIGDATAVIEWER.fullmatch(name)) and (setup := file.get(f"s{cells['setup']}")) is not None:
            # It keeps 16 unsigned bits as signed, unless it names another type.
            is_unsigned = _text(setup, "dataType", "uint16").startswith("u")
            placement = placement if placement.voxel_size_um else _bigdataviewer_placement(path, setup, cells)
        is_unsigned &= data.dtype.kind == "i"
        buffer = axes.bytes_read_at_once(data.dtype)
        return axes.header(
            f"u{data.dtype.itemsize}" if is_unsigned else data.dtype,
            placement=placement,
            conversion="unsigned" if is_unsigned else "",
            companions=str(stamp(Path(data.file.filename))),
            reader_bytes=buffer,
            layout=(name, axes),
        )


def _text(item: Any, attribute: str, default: str) -> str:
    return str(np.ravel(item.attrs.get(attribute, default)).astype(str)[0]).lower()


def _usual_volume(names: list[str]) -> str | None:
    """The finest level of ASEMI's or BigDataViewer's pyramid."""
    finest = [name for name in names if (cells := _BIGDATAVIEWER.fullmatch(name)) and cells["level"] == "0"]
    return _ASEMI_VOLUME if _ASEMI_VOLUME in names else finest[0] if len(finest) == 1 else None


def _bigdataviewer_placement(path: Path, setup: Any, cells: re.Match[str]) -> Placement:
    """From the XML file beside it, if there is one."""
    with contextlib.suppress(OSError, ElementTree.ParseError, ValueError, KeyError):
        size = ElementTree.parse(path.with_suffix(".xml")).find(f".//ViewSetup[id='{int(cells['setup'])}']/voxelSize")
        if size is not None:
            sides = np.array(size.findtext("size", "").split(), float) * setup["resolutions"][int(cells["level"])]
            return Placement.of(sides[::-1], size.findtext("unit", ""))
    return Placement()


def _check_filters(path: Path, data: Any) -> None:
    import h5py
    import hdf5plugin  # noqa: F401 (It registers Bitshuffle, LZ4, Blosc, Zstandard and others.)

    plan = data.id.get_create_plist()
    for number, _, _, name in map(plan.get_filter, range(plan.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{path} is compressed by the HDF5 filter {number} {name.decode(errors='replace')[:40]}".rstrip()
                + ", which mummyseg lacks. Save it with gzip, or name the filter's folder in HDF5_PLUGIN_PATH."
            )


def _data_sets(path: Path, group: Any, prefix: str, met: set[Any]) -> Iterator[tuple[str, Any]]:
    """Each once, also behind links to other files."""
    import h5py

    for name in group:
        if (item := group.get(name)) is None:
            if isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
                raise InputError(f"{path} keeps {prefix}{name} in {link.filename}, which is missing. Copy it there.")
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
                raise InputError(f"{path} keeps voxels in {source.file_name}, which is missing. Copy it there.")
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


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    import h5py
    import hdf5plugin  # noqa: F401

    name, axes = header.layout
    with parsing(path, "HDF5"), h5py.File(path, locking=False) as file:
        yield from axes.pages(file[name], pages, pick)
