"""The layers of what a project stores: its scan and its results, each a pyramid that is read as it is shown."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils import DirectLabelColormap

from ..core.arrays import Array
from ..core.classes import LabelClass
from ..core.geometry import Box, Shape
from ..imaging.pyramid import level_count
from ..io import ome, store
from ..project.folder import Project
from ..project.thickness_map import current_map

LayerData = tuple[Any, dict[str, Any], str]
"""As napari takes it: the data, the options and the kind of layer."""

_UNNAMED = 0.6, 0.6, 0.6, 1


class LazyVolume:
    """What napari needs of an array. Only the part that it asks for is ever made."""

    ndim = 3

    def __init__(self, shape: Shape, dtype: Any) -> None:
        self.shape, self.dtype, self.size = shape, np.dtype(dtype), math.prod(shape)


class _Stored(LazyVolume):
    def __init__(self, level: store.StoredLevel) -> None:
        super().__init__(level.shape, level.dtype)
        self._level = level

    def __getitem__(self, where: Any) -> Array:
        return self._level[where]


def shown_levels(shape: Shape) -> range:
    """napari shows the last one in 3D, so that is no coarser than it must be."""
    return range(level_count(shape, at_least=2))  # It takes one level for no pyramid.


def placed(project: Project) -> dict[str, Any]:
    """The options that give a layer the scan's true scale and place."""
    size, offset = project.info().voxel_size_um, tuple(project.info().offset_um)
    return {"axis_labels": ("z", "y", "x"), "translate": offset} | (
        {"scale": size, "units": ("um",) * 3} if size else {}
    )


def colours_of(classes: Sequence[LabelClass]) -> DirectLabelColormap:
    colours = {each.id: (*np.divide(each.colour, 255), 1) for each in classes}
    return DirectLabelColormap(color_dict=colours | {None: _UNNAMED, 0: (0, 0, 0, 0)})


def scan_layer(project: Project) -> LayerData:
    options = {"name": "scan", "contrast_limits": ome.grey_window(project.volume), "gamma": 0.7, "multiscale": True}
    return _pyramid(project, project.volume), options | placed(project), "image"


def result_layers(project: Project) -> Iterator[LayerData]:
    """Hidden at first."""
    for name in (Project.result, *project.named_results()):
        if ((image := project.showing(name).segmentation) / store.METADATA).exists():
            options = {"name": f"result: {name}", "colormap": colours_of(ome.read_legend(image)), "multiscale": True}
            yield _pyramid(project, image), options | {"opacity": 0.4, "visible": False} | placed(project), "labels"
            yield from _thickness_layer(project.showing(name))


def _thickness_layer(project: Project) -> Iterator[LayerData]:
    if record := current_map(project):
        options = {"name": f"thickness: {project.result}", "contrast_limits": ome.grey_window(project.thickness)}
        looks = {"colormap": "inferno", "blending": "additive", "multiscale": True, "visible": False}
        yield _pyramid(project, project.thickness, record.covers), options | looks | placed(project), "image"


def _pyramid(project: Project, image: Path, written: Box | None = None) -> list[_Stored]:
    return [_Stored(store.open_level(image, level, written)) for level in shown_levels(project.info().shape)]
