"""BigDataViewer's XML file, which names the HDF5 file with the voxels. That may link to partitions in further files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ...core.arrays import Array
from ...core.errors import InputError
from ..header import Header, Selection, parsing
from ..raw import data_file
from . import hdf5

SUFFIXES = (".xml",)


def voxel_files(path: Path) -> list[Path]:
    """The main one comes first."""
    with path.open("rb") as file:
        if b"<SpimData" not in file.read(2**12):
            return []
    with parsing(path, "BigDataViewer's XML"):
        loader = ElementTree.parse(path).find(".//ImageLoader")
    if loader is None or not (name := loader.findtext("hdf5", "").strip()):
        raise InputError(
            f"{path} does not keep its voxels in HDF5. Give its OME-Zarr folder, or export it as XML/HDF5."
        )
    return [data_file(path, each) for each in (name, *(part.findtext("path", "") for part in loader.iter("partition")))]


def survey(path: Path, pick: Selection) -> Header:
    if not (files := voxel_files(path)):
        raise InputError(f"{path} is not BigDataViewer's XML file. Give the scan that it describes, or its folder.")
    header = hdf5.survey(files[0], pick, path)
    return replace(header, layout=(files[0], header.layout))


def read(path: Path, header: Header, pages: range, pick: Selection) -> Iterator[Array]:
    file, layout = header.layout
    return hdf5.read(file, replace(header, layout=layout), pages, pick)
