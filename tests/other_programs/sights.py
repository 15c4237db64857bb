"""What a program sees of an export, and how that differs from the specimen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import trimesh
from skimage.color import rgb2hsv

from .specimen import CLASSES, Exports, Written

GLTF_TO_LPS = 1000 * np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
"""glTF is in metres, along left, up and front."""


@dataclass(frozen=True)
class Solid:
    """One class, in millimetres."""

    volume: float
    """Negative if a mesh's faces look inwards."""
    centre: np.ndarray
    corners: np.ndarray
    """(lowest or highest, xyz)"""
    is_mesh: bool = False
    is_closed: bool = True

    @classmethod
    def of_voxels(cls, voxels: np.ndarray, affine: np.ndarray) -> "Solid":
        """`voxels` is (voxel, xyz)."""
        points, half = voxels @ affine[:3, :3].T + affine[:3, 3], np.abs(affine[:3, :3]).sum(axis=1) / 2
        corners = np.array([points.min(axis=0) - half, points.max(axis=0) + half])
        return cls(len(points) * abs(np.linalg.det(affine)), points.mean(axis=0), corners)

    @classmethod
    def of_mesh(cls, vertices: np.ndarray, faces: np.ndarray) -> "Solid":
        mesh = trimesh.Trimesh(vertices, faces)
        return cls(mesh.volume, mesh.center_mass, mesh.bounds, True, mesh.is_watertight and mesh.is_winding_consistent)


def solids_in(labels: np.ndarray, affine: np.ndarray) -> dict[int, Solid]:
    """By class id. `labels` is (z, y, x), and `affine` takes (x, y, z, 1) to millimetres."""
    found = {label: np.argwhere(labels == label)[:, ::-1] for label in CLASSES}
    return {label: Solid.of_voxels(voxels, affine) for label, voxels in found.items() if len(voxels)}


def grid(sides: object, origin: object = 0) -> np.ndarray:
    """The affine of voxels along the world's axes, from their x, y and z."""
    affine = np.diag([*sides, 1.0])
    affine[:3, 3] = origin
    return affine


@dataclass(frozen=True)
class Sight:
    exports: Exports
    written: Written
    solids: dict[int, Solid]
    frame: Literal["world", "unsheared", "grid", "corner"] = "world"
    """What the format and the program keep: all; all but a tilt; the voxel size and the place on the scan's own axes;
    or the voxel size alone."""
    names: dict[int, str] | None = None
    colours: dict[int, object] | None = None
    """sRGB, from 0 to 255."""
    facts: dict[str, bool] = field(default_factory=dict)
    """Whatever else must hold in this program."""
    any_warning: bool = False
    """Whether the warnings are beside the point: they are for other programs, or nothing was exported."""

    def faults(self) -> list[str]:
        return [f"{self.exports}, {self.written.path.name}: {fault}" for fault in self._faults()]

    def _faults(self) -> Iterator[str]:
        yield from (f"it is not true that {fact}" for fact, holds in self.facts.items() if not holds)
        for word, is_due in (("tilt", self._loses_tilt), ("mirror", self._loses_hand)):
            if (word in self.written.warnings) != is_due and not self.any_warning:
                yield f"the export {'does not warn' if is_due else 'warns needlessly'} of a {word}"
        if self.solids.keys() != CLASSES.keys():
            yield f"it shows the classes {list(self.solids)}"
            return
        for label, (name, colour) in CLASSES.items():
            yield from (f"{name}: {fault}" for fault in self._faults_of(label))
            if self.names is not None and self.names.get(label) != name:
                yield f"{name} is called {self.names.get(label)}"
            if self.colours is not None and not np.allclose(self.colours[label], colour, atol=0.51):
                yield f"{name} has the colour {np.round(self.colours[label])}, and not {colour}"

    @property
    def _loses_tilt(self) -> bool:
        return self.exports.scan == "tilted" and self.frame != "world"

    @property
    def _loses_hand(self) -> bool:
        return self.exports.scan == "mirrored" and self.frame in ("grid", "corner")

    def _affine(self) -> np.ndarray:
        """From the voxels of the full scan to where they belong in this frame."""
        true = self.exports.affine
        if self.frame == "world":
            return true
        axes, sides = np.linalg.qr(true[:3, :3])
        if self.frame == "unsheared":  # The slices are stacked upright on the first one that was written.
            upright = np.vstack([np.column_stack([axes * np.diag(sides), np.zeros(3)]), [0, 0, 0, 1]])
            upright[:, 3] += (true - upright) @ [*self.exports.first_centre, 1]
            return upright
        sides = np.abs(np.diag(sides))
        if self.frame == "corner":
            return grid(sides, -sides * self.exports.first_centre)
        return grid(sides, true[:3, 3] if self.exports.scan == "upright" else 0)

    def _faults_of(self, label: int) -> Iterator[str]:
        seen, affine, level = self.solids[label], self._affine(), self.exports.level
        true = Solid.of_voxels(self.exports.voxels(label), affine)
        # Voxels must be exact. A mesh is smoothed, which takes a little off parts as small as these.
        share, shift, margin = np.multiply((0.1, 0.1, 1), 2**level) if seen.is_mesh else (1e-4, 1e-3, 1e-3)
        if abs(seen.volume / true.volume - 1) > share:
            yield f"its volume is {seen.volume:.5g}, and not {true.volume:.5g}"
        if np.abs(np.linalg.solve(affine[:3, :3], seen.centre - true.centre)).max() > shift:
            yield f"its centre is {seen.centre.round(3)}, and not {true.centre.round(3)}"
        if (np.abs(seen.corners - true.corners) > margin * np.abs(affine[:3, :3]).sum(axis=1)).any():
            yield f"it spans {seen.corners.round(2).tolist()}, and not {true.corners.round(2).tolist()}"
        if not seen.is_closed:
            yield "its mesh is not closed"


def srgb(linear: object) -> np.ndarray:
    """From 0 to 255, of linear shares of 1."""
    linear = np.array(linear, float)[:3]
    return 255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def label_of(name: str) -> int | str:
    """The class that an object or a file is named after, or else that name."""
    return next((label for label, (own, _) in CLASSES.items() if name.removeprefix("a_") == own), name)


def shows_hue(picture: np.ndarray, colour: tuple[int, int, int]) -> bool:
    """Whether a hundred pixels of a (y, x, channel) picture have that colour, in any light."""
    hue, saturation, value = np.moveaxis(rgb2hsv(picture[..., :3]), -1, 0)
    away = (hue - rgb2hsv(np.array(colour, np.uint8))[0] + 0.5) % 1 - 0.5
    return np.sum((np.abs(away) < 0.03) & (saturation > 0.3) & (value > 0.1)) >= 100
