"""A project's scan and results as lazy arrays."""

from dataclasses import dataclass
from pathlib import Path

import dask.array
import numpy as np

from ..core.classes import LabelClass
from ..core.errors import ProjectError
from ..core.geometry import Shape, Spacing, describe_shape
from ..io import store
from ..model.file import load_model
from ..model.model import Model
from ..model.voxels import describe_voxels
from ..project.folder import Project
from ..project.published import chosen_result, open_segmentation, open_view
from ..project.scan import StoredScan
from ..project.status import live_status

# As deep as the stored chunks, so that one slice costs no more than it must.
_CHUNK: Shape = (32, 512, 512)


@dataclass(frozen=True, repr=False)
class OpenProject:
    """A project, to read from. Its arrays are Dask's, so only what you compute or index is read.

    Attributes
    ----------
    scan : (z, y, x) array of grey values
    labels : (z, y, x) array of class ids
        The result as it is stored, with your labels and edits.
    uncertainty : (z, y, x) array of uint8
        From 0 where the model is sure, to 255 where two classes tie.
    classes : list
        The result's, each with its `id`, `name` and `colour`.
    voxel_size_um : (z, y, x) or None
    model : Model
        The one that the project last trained.
    """

    _folder: Project
    _result: str | None

    @property
    def scan(self) -> dask.array.Array:
        return _lazy(store.open_level(StoredScan.whole(self._folder).project.volume, 0))

    @property
    def labels(self) -> dask.array.Array:
        return _lazy(open_segmentation(chosen_result(self._folder, self._result)))

    @property
    def uncertainty(self) -> dask.array.Array:
        if (project := chosen_result(self._folder, self._result)).is_named:
            raise ProjectError(f"The result {project.result} has no uncertainty. Only that of `mummyseg segment` has.")
        open_segmentation(project)
        return _lazy(store.open_level(project.uncertainty, 0))

    @property
    def classes(self) -> list[LabelClass]:
        return list(open_view(chosen_result(self._folder, self._result), None).legend)

    @property
    def voxel_size_um(self) -> Spacing | None:
        return self._folder.info().voxel_size_um

    @property
    def model(self) -> Model:
        return load_model(self._folder.model)

    def __repr__(self) -> str:
        info = self._folder.info()
        scan = f"{describe_shape(info.shape)} {info.dtype}, {describe_voxels(info.voxel_size_um)}"
        return f"{self._folder.root}: {scan}\n{live_status(self._folder)}"


def open_project(path: str | Path, result: str | None = None) -> OpenProject:
    """Open a project's scan and result as lazy arrays.

    Parameters
    ----------
    path : path
        The project's folder.
    result : str, optional
        Such as "unwrap". By default "segmentation", which `segment` makes, or else the only one.

    Examples
    --------
    >>> project = mummyseg.open_project("project")
    >>> bone_greys = project.scan[project.labels == 2].compute()
    """
    (folder := Project.at(path)).info()
    return OpenProject(folder, result and result.lower())


def _lazy(level: store.StoredLevel) -> dask.array.Array:
    """Not from Zarr itself, which would give zeros for a lost shard."""
    meta = np.empty((0, 0, 0), level.dtype)
    lazy: dask.array.Array = dask.array.from_array(level, _CHUNK, name=False, fancy=False, meta=meta)
    return lazy
