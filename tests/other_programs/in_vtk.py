"""VTK, whose readers ParaView is built on."""

import configparser
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .sights import GLTF_TO_LPS, Sight, Solid, grid, label_of, solids_in, srgb
from .specimen import CLASSES, Exports


def version() -> str | None:
    return find_spec("vtkmodules") and metadata.version("vtk")


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    for exports in all_exports:
        yield from (_nifti(exports), _raw(exports), _mesh_files(exports, "stl"), _mesh_files(exports, "ply"))
        yield _scene(exports)


def _read(reader, path: Path):
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def _array(values) -> np.ndarray:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return vtk_to_numpy(values)


def _voxels(image) -> np.ndarray:
    return _array(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def _solid(mesh, to_lps: np.ndarray | None = None) -> Solid:
    vertices, faces = _array(mesh.GetPoints().GetData()), _array(mesh.GetPolys().GetConnectivityArray())
    return Solid.of_mesh(vertices if to_lps is None else vertices @ to_lps.T, faces.reshape(-1, 3))


def _nifti(exports: Exports) -> Sight:
    from vtkmodules.vtkIOImage import vtkNIFTIImageReader

    image = _read(reader := vtkNIFTIImageReader(), (written := exports.get("a.nii.gz")).path)
    to_lps = np.diag([-1, -1, 1, 1]) @ np.reshape(reader.GetSFormMatrix().GetData(), (4, 4))
    solids = solids_in(_voxels(image), to_lps @ grid(image.GetSpacing(), image.GetOrigin()))
    return Sight(exports, written, solids, any_warning=True)


def _raw(exports: Exports) -> Sight:
    """VTK knows no .vgi, so it is told what that says."""
    from vtkmodules.vtkIOImage import vtkImageReader2

    (text := configparser.ConfigParser(comment_prefixes="{")).read((written := exports.get("a.vgi")).path)
    reader = vtkImageReader2()
    reader.SetFileDimensionality(3)
    reader.FileLowerLeftOn()
    reader.SetDataScalarTypeToUnsignedChar()
    reader.SetDataExtent(*(end for side in text["file1"]["size"].split() for end in (0, int(side) - 1)))
    image = _read(reader, written.path.with_name(text["file1"]["name"]))
    solids = solids_in(_voxels(image), grid(map(float, text["geometry"]["resolution"].split())))
    return Sight(exports, written, solids, "corner")


def _mesh_files(exports: Exports, kind: str) -> Sight:
    from vtkmodules.vtkIOGeometry import vtkSTLReader
    from vtkmodules.vtkIOPLY import vtkPLYReader

    written, reader = exports.get(f"a.{kind}"), {"stl": vtkSTLReader, "ply": vtkPLYReader}[kind]
    meshes = {label_of(file.stem): _read(reader(), file) for file in written.files}
    colours = (
        {label: _array(mesh.GetPointData().GetScalars())[:, :3] for label, mesh in meshes.items()}
        if kind == "ply"
        else None
    )
    return Sight(exports, written, {label: _solid(mesh) for label, mesh in meshes.items()}, colours=colours)


def _scene(exports: Exports) -> Sight:
    from vtkmodules.vtkIOGeometry import vtkGLTFReader

    nodes = _read(vtkGLTFReader(), (written := exports.get("a.glb")).path)
    solids, colours = {}, {}
    for index, label in enumerate(CLASSES):  # This reader drops the names.
        mesh = nodes.GetBlock(index).GetBlock(0).GetBlock(0)
        solids[label] = _solid(mesh, GLTF_TO_LPS)
        colours[label] = srgb(mesh.GetFieldData().GetArray("BaseColorMultiplier").GetTuple(0))
    return Sight(exports, written, solids, colours=colours)
