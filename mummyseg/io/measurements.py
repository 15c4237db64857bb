"""What `measure` finds, and its files."""

import itertools
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from ..core.geometry import Box, Shape, Spacing
from ..core.readable import Lines, Readable, Table, figure, with_interval
from .spreadsheets import write_csv

_POWERS = {"volume": "3", "surface": "2", "diameter": "", "distance": "", "length": ""}
_IN_VOXELS, _IN_THE_WORLD = ("centre", "start", "stop"), ("position", "extent")
_WORLD_AXES = "left", "back", "up"
_MOST_PRINTED = 60


@lru_cache(2**14)  # A noisy result has millions of specks, with much the same figures.
def _rounded(value: float) -> float:
    return float(f"{value:.8g}")


class Measured(BaseModel):
    """A class, or one of its connected objects."""

    id: int
    name: str
    objects: int | None = None
    """How many a class has."""
    object: int | None = None
    """An object's rank in its class, from 1 for the largest."""
    voxels: int
    volume: float
    """Of those voxels."""
    corrected_volume: float | None = None
    """A class's true volume, as the answers to `check` estimate it."""
    volume_interval: tuple[float, float] | None = None
    """Its 95% interval."""
    surface: float
    equivalent_diameter: float
    mean_intensity: float | None = None
    centre: Spacing | None = None
    """In voxels of the scan along z, y and x, from 0, as are the bounding box's two corners."""
    start: Shape | None = None
    stop: Shape | None = None
    position: Spacing | None = None
    """The centre in the world, where the meshes lie: to the left, back and up (LPS)."""
    extent: Spacing | None = None
    """The sides of the smallest box along those axes that holds its voxels."""
    length: float | None = None
    """The greatest distance between two of its points."""
    principal_extents: Spacing | None = None
    """From end to end along each principal axis."""
    principal_axes: tuple[Spacing, Spacing, Spacing] | None = None
    """The axes of its inertia, from the longest on, as unit vectors in the world."""
    touches_edge: bool | None = None
    """Of the scan or the region. It may then be larger than it seems."""


class Implant(BaseModel):
    distance: float
    bone_volume: float
    shell_volume: float
    """Within `distance` of the implant."""
    shell_bone_volume: float
    bone_fraction: float | None
    """In percent of the shell."""
    implant_surface: float
    contact_surface: float
    bone_implant_contact: float | None
    """In percent of the implant's surface."""


class Measurements(Readable):
    output: Path
    unit: Literal["mm", "voxel"]
    """Of lengths. It is the voxel if that has no known size."""
    classes: list[Measured]
    objects: list[Measured]
    """The largest of each class."""
    implant: Implant | None
    why_no_interval: str | None = None
    """If the classes have no `volume_interval`: how to get one."""

    def save(self, folder: Path, every_object: Iterable[dict[str, Any]]) -> None:
        (folder / "measurements.json").write_text(self.model_dump_json(indent=1), encoding="utf-8")
        fields = [key for key in Measured.model_fields if key not in ("corrected_volume", "volume_interval")]
        checked, shapes = ("corrected_volume", "lowest_volume", "highest_volume", "note"), fields.index("length")
        keys = [key for key in (*fields[:shapes], *checked, *fields[shapes:]) if key != "object"]
        self._write(folder / "classes.csv", keys, map(self._class_row, self.classes))
        self._write(folder / "objects.csv", [key for key in fields if key != "objects"], every_object)
        if self.implant:
            self._write(folder / "implant.csv", list(Implant.model_fields), [dict(self.implant)])

    def _class_row(self, each: Measured) -> dict[str, Any]:
        lowest, highest = each.volume_interval or (None, None)
        note = (self.why_no_interval or "The lowest and highest volume bound a 95% interval.").replace("`", "")
        return dict(each) | {"lowest_volume": lowest, "highest_volume": highest, "note": note}

    def _write(self, path: Path, keys: list[str], rows: Iterable[dict[str, Any]]) -> None:
        def titles(key: str) -> list[str]:
            if key in _IN_VOXELS:
                return [f"{key}_{axis}" for axis in "zyx"]
            if key in _IN_THE_WORLD:
                return [f"{key}_{axis}_{self.unit}" for axis in _WORLD_AXES]
            if key == "principal_extents":
                return [f"principal_extent_{number}_{self.unit}" for number in "123"]
            if key == "principal_axes":
                return [f"principal_axis_{number}_{axis}" for number in "123" for axis in _WORLD_AXES]
            power = _POWERS.get(key.rpartition("_")[2])
            return [key if power is None else f"{key}_{self.unit}{power}"]

        def cells(row: dict[str, Any]) -> list[object]:
            values: list[object] = []
            for key in keys:
                if key in by_axis:
                    values += row.get(key) or [None] * 3
                elif key == "principal_axes":
                    values += itertools.chain(*row.get(key) or [[None] * 9])
                else:
                    values.append(row.get(key))
            return [_rounded(value) if isinstance(value, float) else value for value in values]

        by_axis = {*_IN_VOXELS, *_IN_THE_WORLD, "principal_extents"}
        write_csv(path, [title for key in keys for title in titles(key)], map(cells, rows))

    def lines(self) -> Lines:
        unit = "mm" if self.unit == "mm" else "voxels"
        cubic, square = ("mm³", "mm²") if unit == "mm" else ("voxels", "voxel faces")
        if unit != "mm":
            yield "The voxel size is unknown, so sizes are in voxels. For millimetres, give --voxel-size to `run`."
        titles = [
            "voxels",
            f"volume, {cubic}",
            f"surface, {square}",
            f"diameter, {unit}",
            f"length, {unit}",
            "mean intensity",
            "box (z,y,x)",
        ]

        def cells(each: Measured) -> list[object]:
            box = Box(each.start, each.stop) if each.start and each.stop else "-"
            sizes = each.volume, each.surface, each.equivalent_diameter, each.length, each.mean_intensity
            return [f"{each.voxels:,}", *map(figure, sizes), box]

        yield Table(
            ["class", "id", "objects", *titles],
            ([each.name, each.id, f"{each.objects:,}", *cells(each)] for each in self.classes[:_MOST_PRINTED]),
        )
        if len(self.classes) > _MOST_PRINTED:
            yield f"{len(self.classes) - _MOST_PRINTED:,} more are in classes.csv."
        if self.why_no_interval:
            yield self.why_no_interval
        else:
            yield Table(
                ["class", f"corrected volume (95% interval), {cubic}"],
                ([each.name, with_interval(each.corrected_volume, each.volume_interval)] for each in self.classes),
            )
        if self.objects and len(self.classes) <= _MOST_PRINTED:
            yield Table(
                ["largest objects", "rank", *titles], ([each.name, each.object, *cells(each)] for each in self.objects)
            )
        if implant := self.implant:
            yield f"Bone volume: {figure(implant.bone_volume)} {cubic}"
            yield f"Bone within {implant.distance:g} {unit} of the implant: {figure(implant.bone_fraction)}%"
            yield f"Bone-to-implant contact: {figure(implant.bone_implant_contact)}%"
        yield f"CSV and JSON: {self.output}"
