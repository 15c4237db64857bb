"""Classes as shaded solids for a figure, in a parallel view. Rays are cast on the CPU, so it needs no display."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Array
from ..kernels.drawing import CELL, cast_rays

_SIGMA, _WIDER_SIGMA, _MARGIN = 0.9, 1.5, 4
# As in meshes, the blur never takes a voxel to the other side of the surface, so no thin part is lost.
_LEAST_INSIDE, _MOST_OUTSIDE = 170, 100
_DARKEST = 70
_HIDING_SHARE, _MOST_TRANSLUCENT = 0.6, 3


class _Body(NamedTuple):
    """As `cast_rays` takes it."""

    field: Array
    smooth: Array
    labels: Array
    clearance: Array
    crowding: Array

    @classmethod
    def of(cls, labels: Array) -> "_Body":
        from scipy import ndimage

        inside = labels > 0
        smooth = ndimage.gaussian_filter(inside * np.uint16(2**16 - 1), _SIGMA, truncate=3, mode="constant")
        field = (smooth >> 8).astype(np.uint8)
        np.maximum(field, _LEAST_INSIDE, out=field, where=inside)
        np.minimum(field, _MOST_OUTSIDE, out=field, where=~inside)
        # Normals from that alone would show the voxels' terraces, and from a wider blur alone would miss thin parts.
        smooth >>= 2
        smooth += 3 * ndimage.gaussian_filter(smooth, _WIDER_SIGMA, truncate=2.5, mode="constant")
        shares = inside.reshape([each for side in inside.shape for each in (side // CELL, CELL)])
        shares = shares.sum(1, np.uint8).sum(2, np.uint8).sum(3, np.uint8) / np.float32(CELL**3)
        clearance = ndimage.distance_transform_cdt(shares == 0).astype(np.int32)
        return cls(field, smooth, labels, clearance, ndimage.gaussian_filter(shares, 1.5, mode="constant"))


@dataclass(frozen=True)
class Scene:
    opaque: _Body | None
    translucent: _Body | None
    steps: Array
    """(3, 3): its columns are the steps along z, y and x in the world, in millimetres."""
    places: Array
    """(place, 3) in the world: the middles of the cells on the solids' surface."""

    @classmethod
    def of(cls, labels: Array, affine: Array, shown: Collection[int], translucent: Collection[int]) -> Self:
        """`affine` is that of the labels (z, y, x). One of the ids that are `shown` must occur."""
        from scipy import ndimage

        padding = [(_MARGIN, _MARGIN + -side % CELL) for side in labels.shape]
        bodies = []
        for ids in (set(shown) - set(translucent), set(translucent)):
            own = np.pad(only(labels, ids), padding)
            bodies.append(_Body.of(own) if own.any() else None)
        steps, is_filled = affine[:3, 2::-1], np.any([body.clearance == 0 for body in bodies if body], axis=0)
        cells = np.argwhere(is_filled & ~ndimage.binary_erosion(is_filled))
        return cls(bodies[0], bodies[1], steps, (CELL * (cells + 0.5) - 0.5) @ steps.T)

    @property
    def usual_view(self) -> tuple[float, float, float]:
        """From a little above, and facing the longer side."""
        across, deep, _ = np.ptp(self.places, axis=0)
        return 65.0 if deep > 1.2 * across else 25.0, 20.0, 0.0

    def extent(self, axes: Sequence[Array]) -> tuple[Array, float, float]:
        """The middle, the height and the width of a view that holds all from each of these `view_axes`."""
        middle = (self.places.min(axis=0) + self.places.max(axis=0)) / 2
        if len(axes) == 1:
            seen = self.places @ axes[0].T
            middle = (seen.min(axis=0) + seen.max(axis=0)) / 2 @ axes[0]
        reach = [
            np.abs((self.places - middle) @ each.T).max(axis=0) + CELL / 2 * np.abs(each @ self.steps).sum(axis=1)
            for each in axes
        ]
        width, height, _ = (2 * np.max(reach, axis=0)).tolist()
        return middle, height, width

    def picture(self, axes: Array, middle: Array, width: float, pixels: tuple[int, int], colours: Array) -> Array:
        """(row, column, RGB) in bytes, on white, and `width` millimetres across. `colours` is a `colour_table`."""
        from_pixels = axes * width / pixels[1]
        first = middle - (np.array(pixels[::-1]) - 1) / 2 @ from_pixels[:2]
        camera = np.ascontiguousarray(np.linalg.solve(self.steps, np.vstack([from_pixels, first]).T).T)
        picture, depths = np.full((*pixels, 3), 255, np.uint8), np.full(pixels, np.inf, np.float32)
        colours = np.where(colours[:, :3].max(axis=1, keepdims=True) > _DARKEST, colours, _DARKEST)
        for body in filter(None, (self.opaque, self.translucent)):
            cast_rays(tuple(body), camera, colours, body is self.translucent, depths, picture)
        return picture


def view_axes(azimuth: float, elevation: float, roll: float) -> Array:
    """Rows of the world's directions to the right, down and away. With 0 degrees of each, the view is from the front.
    The azimuth moves it round to the specimen's left, and the elevation up. The roll turns the picture clockwise."""
    (sa, se, sr), (ca, ce, cr) = (each(np.radians([azimuth, elevation, roll])) for each in (np.sin, np.cos))
    right, away = np.array([ca, sa, 0]), np.array([-sa * ce, ca * ce, -se])
    down = np.cross(away, right)
    return np.array([cr * right - sr * down, sr * right + cr * down, away])


def only(labels: Array, ids: Collection[int]) -> Array:
    """As 16 bits, with 0 for all others."""
    table = np.zeros(2**16, np.uint16)
    table[list(ids)] = list(ids)
    return table[labels]


def hiding_ids(labels: Array, shown: Collection[int]) -> list[int]:
    """The classes that would hide most of the others, as skin hides bones, judged from all six sides."""
    found, left = list[int](), only(labels, shown)
    while len(found) < _MOST_TRANSLUCENT and left.any():
        sides = [np.moveaxis(left, axis, 0)[::way] for axis in range(3) for way in (1, -1)]
        fronts = [np.take_along_axis(each, (each > 0).argmax(axis=0)[None], 0)[0] for each in sides]
        outer = 1 + int(np.bincount(np.concatenate([each.ravel() for each in fronts]))[1:].argmax())
        rays = [front[((each > 0) & (each != outer)).any(axis=0)] for each, front in zip(sides, fronts, strict=True)]
        if not len(met := np.concatenate(rays)) or np.mean(met == outer) < _HIDING_SHARE:
            break
        found.append(outer)
        left[left == outer] = 0
    return found
