"""Which file stands for a volume that lies in several: its voxels, and one or more descriptions of them."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import InputError
from .readers import format_of, reader_named

_DESCRIPTIONS = ("vgi", "pyhst", "phoenix", "nikon", "spimdata")
"""Formats that only name the files with the voxels. Of several that name the same, the earlier says more."""


def voxel_files(path: Path) -> list[Path]:
    """Those that hold the voxels of a file with a reader's suffix; none if it only shares that suffix."""
    named = getattr(reader_named(format_of(path) or ""), "voxel_files", None)
    return named(path) if named else [path]


def volumes_among(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """One file for each volume, with those that hold its voxels. A description whose voxels are missing is in none."""
    volumes: dict[Path, list[Path]] = {}
    taken: set[Path] = set()
    for file in sorted(files, key=_preference):
        with contextlib.suppress(InputError):
            if (own := voxel_files(file)) and taken.isdisjoint(own):
                volumes[file] = own
                taken.update(own)
    return volumes


def fault_among(files: Iterable[Path]) -> Path | None:
    """A description that cannot be followed to its voxels, if there is one."""
    for file in sorted(files, key=_preference):
        try:
            voxel_files(file)
        except InputError:
            return file
    return None


def description_of(data: Path, beside: list[Path]) -> Path | None:
    """The file among `beside` that describes raw data."""
    for file in beside:
        if file.stem == data.stem and file.suffix.lower() in (".vgi", ".mhd", ".nhdr"):
            return file
    volumes = volumes_among(file for file in beside if format_of(file) in _DESCRIPTIONS)
    return next((file for file, own in volumes.items() if data in own), None)


def _preference(file: Path) -> tuple[int, Path]:
    kind = format_of(file)
    return _DESCRIPTIONS.index(kind) if kind in _DESCRIPTIONS else len(_DESCRIPTIONS), file
