"""The finest level of OME-Zarr 0.4 or 0.5, or a plain Zarr array."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...core.arrays import Array
from ...core.classes import ClassName
from ...core.errors import InputError
from ...core.keys import digest
from ...core.placement import MICROMETRES, Orientation, Placement
from ..header import Axes, Header, Selection, chosen_series, parsing, stamp

SUFFIXES = ()
"""It is known by its files."""


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def survey(path: Path, pick: Selection) -> Header:
    with parsing(path, "OME-Zarr"):
        folder, node = path, zarr.open(path, mode="r")
        if isinstance(node, zarr.Group) and "multiscales" not in _ome(node):
            if not (names := sorted(name for name in node.keys() if name != "OME")):  # noqa: SIM118
                raise InputError(f"{path} holds no image. Give the folder of one.")
            folder = path / names[chosen_series(path, names, pick.series)]
            node = zarr.open(folder, mode="r")
        ome, placement = _ome(node), Placement()
        if isinstance(node, zarr.Group):
            image = ome["multiscales"][0]
            folder /= image["datasets"][0]["path"]
            names = [_letter(axis) for axis in image.get("axes", "tczyx")]
            node, placement = zarr.open_array(folder, mode="r"), _placement(image, names)
        else:
            names = list("tczyx"[-node.ndim :])
        axes = Axes.of(path, names, node.shape)
        return axes.header(
            node.dtype,
            placement=placement,
            classes=_classes(ome.get("image-label", {})),
            is_in_project_order="image-label" in ome,
            companions=digest(sorted(stamp(file) for file in folder.rglob("*") if file.is_file())),
            reader_bytes=axes.bytes_read_at_once(node.dtype),
            layout=(folder, axes),
        )


def _ome(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _letter(axis: Any) -> str:
    if isinstance(axis, str):
        return axis
    return {"time": "t", "channel": "c"}.get(axis.get("type"), str(axis["name"]).lower())


def _placement(image: Any, names: list[str]) -> Placement:
    if "z" not in names:
        return Placement()
    scale, shift = np.ones(len(names)), np.zeros(len(names))
    for holder in (image["datasets"][0], image):
        for step in holder.get("coordinateTransformations", []):
            factor = step.get("scale", 1)
            scale, shift = scale * factor, shift * factor + step.get("translation", 0)
    places = [names.index(name) for name in "zyx"]
    axes = [image["axes"][place] if "axes" in image else "" for place in places]
    units = np.array([MICROMETRES.get(axis.get("unit", ""), 0) if isinstance(axis, dict) else 0 for axis in axes])
    origin = (shift[places] * units / 1e3)[::-1]
    return Placement.of(scale[places] * units, "um", Orientation(origin_mm=origin.tolist()) if origin.any() else None)


def _classes(legend: Any) -> tuple[ClassName, ...]:
    colours = {each["label-value"]: each["rgba"][:3] for each in legend.get("colors", []) if "rgba" in each}
    names = {each["label-value"]: str(each["name"])[:200] for each in legend.get("properties", []) if each.get("name")}
    return tuple(ClassName(id=label, name=names.get(label), colour=colours.get(label)) for label in colours | names)


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    folder, axes = header.layout
    with parsing(path, "OME-Zarr"):
        yield from axes.pages(zarr.open_array(folder, mode="r"), pages, pick)
