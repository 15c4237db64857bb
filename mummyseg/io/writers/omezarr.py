"""OME-Zarr 0.4, for viewers that read no shards: the scan with its pyramid, and the labels within it."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import zarr
from zarr.core.sync import sync

from ...core.geometry import Box, Shape
from ...imaging.pyramid import level_count
from .. import ome
from ..export import ExportJob
from ..grids import grid_origin, warn_of_distortion
from ..result_view import ResultView

SUFFIXES = (".zarr",)
_CHUNK: Shape = (64, 128, 128)
_BLOCK: Shape = (64, 1024, 1024)
_BLOSC: Any = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1}
_SECONDS_PER_VOXEL = 2e-8


def write(out: Path, export: ExportJob) -> None:
    try:
        _write(out, export)
    except OSError:
        sync(_pending_writes())  # They would make the folder again after it was removed.
        raise


async def _pending_writes() -> None:
    """Zarr writes several files at once, and reports the first fault while the others go on."""
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


def _write(out: Path, export: ExportJob) -> None:
    view = export.view
    images = {out: (replace(view, classes=view.legend, air=0) if view.shows_labels else view, _window(view))}
    if view.shows_labels:
        images[out / "labels/segmentation"] = view, ome.label_legend(view.classes, "0.4")
        zarr.create_group(out / "labels", zarr_format=2, attributes={"labels": ["segmentation"]})
    jobs = []
    for folder, (finest, attributes) in images.items():
        levels = [replace(finest, level=level) for level in range(view.level, level_count(view.info.shape))]
        described = {"multiscales": [_multiscale(levels)], **attributes, "mummyseg": export.record}
        zarr.create_group(folder, zarr_format=2, attributes=described)
        for index, level in enumerate(levels):
            zarr.create_array(
                folder / str(index),
                shape=level.shape,
                dtype=level.dtype,
                chunks=tuple(map(min, _CHUNK, level.shape)),
                compressors=_BLOSC,
                chunk_key_encoding={"name": "v2", "separator": "/"},
                fill_value=0,
                zarr_format=2,
            )
            jobs += [partial(_copy, level, folder / str(index), box) for box in Box.of(level.shape).split(_BLOCK)]
    for _ in export.spread(jobs, _SECONDS_PER_VOXEL * view.box.size):
        pass
    warn_of_distortion(out, view)


def _window(view: ResultView) -> dict[str, Any]:
    return ome.display_window(*ome.grey_window(view.scan))


def _multiscale(levels: list[ResultView]) -> dict[str, Any]:
    info = levels[0].info
    parts = [(level.level, level.box.start) for level in levels]
    return {"version": "0.4", **ome.multiscale("volume", parts, info.voxel_size_um, grid_origin(info))}


def _copy(view: ResultView, array: Path, box: Box) -> None:
    zarr.open_array(array, mode="r+", zarr_format=2)[box.slices] = view.read(box)
