"""A folder with an image for each slice, or for each slice and class, under ASEMI's names."""

import json
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

from ...core.arrays import Array
from ...core.classes import MOST_CLASSES, file_names
from ...core.errors import ArgumentError
from ...core.geometry import Box
from ..export import ExportJob, SliceStyle
from ..grids import first_voxel, warn_of_distortion
from ..labels.table import write_table
from ..numbering import Numbering
from ..result_view import ResultView
from ..tiff_export import Showing, write_slice

SUFFIXES = ()
_SECONDS_PER_VOXEL = 6e-9


def write(out: Path, export: ExportJob) -> None:
    view, style = export.view, export.style
    if style.format == "png" and view.dtype not in (np.uint8, np.uint16):
        raise ArgumentError(f"PNG cannot hold the {view.grey_name}'s {view.dtype} values. Give --slices tif.")
    if style.bits and not style.masks and (style.bits < 8 * view.dtype.itemsize or not view.shows_labels):
        raise ArgumentError(f"These values need their {8 * view.dtype.itemsize} bits. Leave out --bits.")
    if style.masks and len(view.classes) > MOST_CLASSES + 1:
        raise ArgumentError(
            f"--masks would make {len(view.classes):,} folders. Choose up to {MOST_CLASSES} with --only."
        )
    out.mkdir()
    for name in file_names(view.classes).values() if style.masks else ():
        (out / name).mkdir()
    seconds = _SECONDS_PER_VOXEL * view.box.size * (len(view.classes) if style.masks else 1)
    middles = range(min(style.every, view.shape[0]) // 2, view.shape[0], style.every)
    slabs = [Box.of(view.shape).planes(z, z + 1) for z in middles] if style.every > 1 else view.slabs()
    for _ in export.spread([partial(_write_slab, out, view, style, slab) for slab in slabs], seconds):
        pass
    warn_of_distortion(out, view)
    geometry = {
        "shape": view.shape,
        "voxel_size_um": view.voxel_size_um,
        "region": str(view.region),
        "level": view.level,
        "every": style.every,
        **export.record,
    }
    (out / "geometry.json").write_text(json.dumps(geometry | {"affine_lps_mm": view.affine.tolist()}), encoding="utf-8")
    if view.shows_labels:
        write_table(out / "classes.csv", view.classes)
        if (named := [each for each in view.legend if each.id]) and named[-1].id == len(named):
            (out / "labels.txt").write_text(
                "".join(" ".join(each.name.split()) + "\n" for each in named), encoding="utf-8"
            )


def _write_slab(out: Path, view: ResultView, style: SliceStyle, slab: Box) -> None:
    """Slices keep the numbers of the scan's own files, so that a corrected one can come back as a label."""
    names = view.info.numbering if view.info.numbering and not view.level else Numbering()
    digits = len(str(names.first + names.step * (view.info.shape[0] - 1 >> view.level)))
    heights, corner, step = range(*slab.ranges[0]), first_voxel(view), 2**view.level
    dtype = np.dtype(f"uint{style.bits}" if style.bits else "uint8" if style.masks else view.dtype)
    size = view.voxel_size_um

    def save(prefix: Path, z: int, image: Array) -> None:
        path = Path(f"{prefix}_{names.first + names.step * (view.box.start[0] + z):0{digits}}.{style.format}")
        if style.format == "png":
            path.write_bytes(imagecodecs.png_encode(image, level=1, filter=imagecodecs.PNG.FILTER.UP))
        else:
            showing = Showing(((corner[0] + z) / style.every, corner[1], corner[2]), (step * style.every, step, step))
            write_slice(path, image, size and (size[0] * style.every, size[1], size[2]), showing)

    if not style.masks:
        for z, image in zip(heights, view.read(slab), strict=True):
            save(out / ("seg" if view.shows_labels else view.grey_name), z, image.astype(dtype, copy=False))
        return
    labels, full = view.labels(slab), np.iinfo(dtype).max
    for label, name in file_names(view.classes).items():
        for z, image in zip(heights, view.probability(label, slab) if style.soft else labels, strict=True):
            mask = image * dtype.type(full // 255) if style.soft else (image == label) * dtype.type(full)
            save(out / name / name, z, mask)
