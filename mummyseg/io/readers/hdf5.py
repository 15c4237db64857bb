"""A data set in an HDF5 file, by h5py."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.placement import Placement
from ..bigdataviewer import View
from ..header import Axes, Header, RadiographsError, Selection, chosen_series, damaged, parsing, stamp
from ..nexus import Surroundings, texts

SUFFIXES = (".h5", ".hdf", ".hdf5", ".nxs", ".nx", ".nx5")
_ASEMI_VOLUME = "volume/scale_0"
_MOST_COLOURS = 4

logger = logging.getLogger(__name__)


def survey(path: Path, pick: Selection, description: Path | None = None) -> Header:
    """`description` is BigDataViewer's XML file, if that has another stem."""
    import h5py

    with parsing(path, "HDF5"), h5py.File(path, locking=False) as file:
        images = _images(path, file)
        name, channels, times = _chosen(path, images, pick)
        data = (around := images[name]).data
        if not pick.series and (mark := around.radiograph_mark):
            raise RadiographsError(
                f"{path} holds radiographs, not slices: {name} has {mark}. Give the reconstruction, "
                f"or `--series {name}` if this is one."
            )
        _check_is_stored(data)
        _check_filters(path, data)
        axes = Axes.of(path, _axis_names(data), data.shape)
        placement = Placement.of(data.attrs.get("element_size_um", ()), "um")
        is_unsigned = "".join(texts(data, "_Unsigned")).lower() == "true"
        if view := View.called(name):
            # It keeps 16 unsigned bits as signed, unless it names another type.
            kinds = [] if (setup := view.group(file)) is None else texts(setup, "dataType")
            is_unsigned = all(kind.lower().startswith("u") for kind in kinds)
        if not placement.voxel_size_um:
            placement = view.placement(file, description or path.with_suffix(".xml")) if view else around.placement
        is_unsigned &= data.dtype.kind == "i"
        header = axes.header(
            f"u{data.dtype.itemsize}" if is_unsigned else data.dtype,
            placement=placement,
            conversion="unsigned" if is_unsigned else "",
            companions=str(stamp(Path(data.file.filename))),
            reader_bytes=axes.bytes_read_at_once(data.dtype),
            layout=(name, axes),
        )
        return replace(header, channels=header.channels * channels, times=header.times * times)


def _images(path: Path, file: Any) -> dict[str, Surroundings]:
    """The data sets that may be the scan, each by the first of its names."""
    names: dict[Any, str] = {}
    groups = defaultdict(list)
    for name, group, data in _data_sets(path, file, "", set()):
        if data.ndim >= 2 and data.dtype.kind in "biuf":
            names.setdefault(data, name)
            groups[data].append(group)
    if not (chosen := [data for data in names if data.ndim >= 3] or list(names)):
        raise InputError(f"{path} holds no data set of grey values. Give the file with the volume.")
    return {names[data]: Surroundings.of(data, groups[data]) for data in chosen}


def _chosen(path: Path, images: dict[str, Surroundings], pick: Selection) -> tuple[str, int, int]:
    """A name, and the numbers of BigDataViewer's setups and time points that `--channel` and `--time` pick it from."""
    names = list(images)
    if not pick.series and (views := [view for name in names if (view := View.called(name)) and not view.level]):
        setups, times = sorted({view.setup for view in views}), sorted({view.time for view in views})
        # A choice beyond the last is refused once the header is known.
        wanted = [every[min(at or 1, len(every)) - 1] for every, at in ((times, pick.time), (setups, pick.channel))]
        if len(views) == len(setups) * len(times):
            return next(view.name for view in views if [view.time, view.setup] == wanted), len(setups), len(times)
    return names[chosen_series(path, names, pick.series or _usual_volume(images))], 1, 1


def _usual_volume(images: dict[str, Surroundings]) -> str | None:
    """The finest level of ASEMI's pyramid, the only signal of a NeXus file, or its radiographs if that is all."""
    if _ASEMI_VOLUME in images or len(images) == 1:
        return _ASEMI_VOLUME if len(images) > 1 else None
    slices = [name for name, each in images.items() if not each.radiograph_mark]
    signals = [name for name in slices if images[name].is_signal]
    if not slices:
        return max(images, key=lambda name: images[name].data.size)
    return signals[0] if len(signals) == 1 else None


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


def _data_sets(path: Path, group: Any, prefix: str, met: set[Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each with its name and its group, also behind links to other files. Each group is entered once."""
    import h5py

    for name in group:
        if (item := group.get(name)) is None:
            if isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
                raise InputError(f"{path} keeps {prefix}{name} in {link.filename}, which is missing. Copy it there.")
        elif isinstance(item, h5py.Dataset):
            yield prefix + name, group, item
        elif isinstance(item, h5py.Group) and item not in met:
            met.add(item)
            yield from _data_sets(path, item, f"{prefix}{name}/", met)


def _check_is_stored(data: Any) -> None:
    """HDF5 gives zeros for what is not there."""
    path = Path(data.file.filename)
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
        yield from axes.pages(file[name], pages, pick, file[name].chunks)
