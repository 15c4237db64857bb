"""Smooth, simplified surfaces of a mask, block by block, which join without gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyfqmr
from scipy import sparse, spatial
from skimage.measure import marching_cubes

from ..core.arrays import Array
from ..core.geometry import Shape
from ..imaging.filters import correlate, gaussian_radius, gaussian_taps, trimmed

_SIGMA = 1.0
HALO = gaussian_radius(_SIGMA)
# The blur moves the surface, but never past a voxel's centre, so thin parts stay.
_LEAST_LEAD = np.float32(0.1)
# A little off the middle, where the two diagonals of a cell's side would tie.
_LEVEL = 1e-4
# In square voxels, summed over the faces that a vertex stands for.
_TOLERANCE = 0.3
_SPECK_FACES = 100
_ATTEMPTS = 4


@dataclass(frozen=True)
class Surface:
    vertices: Array
    """(vertex, zyx), in voxels."""
    faces: Array

    def placed(self, affine: Array) -> "Surface":
        """In the world, with its faces turned outwards."""
        faces = self.faces if np.linalg.det(affine) > 0 else self.faces[:, ::-1]
        return Surface(self.vertices[:, ::-1] @ affine[:3, :3].T + affine[:3, 3], faces)

    def part(self, chosen: Array) -> "Surface":
        used, faces = np.unique(self.faces[chosen], return_inverse=True)
        return Surface(self.vertices[used], faces.reshape(-1, 3).astype(np.int32))

    def odd_edges(self) -> Array:
        """The midpoints of those that do not have two faces."""
        pairs = np.sort(self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).astype(np.int64), axis=1)
        keys, counts = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_counts=True)
        return np.asarray(sum(self.vertices[ends] for ends in np.divmod(keys[counts != 2], 2**32)) / 2)


def surface_of(mask: Array, origin: Shape) -> Surface | None:
    """`mask` has `HALO` around the voxels from `origin` on. The surface ends on their outermost planes."""
    inner = trimmed(mask, (HALO,) * 3)
    if inner.all() or not inner.any():
        return None
    lead = correlate(mask, [gaussian_taps(_SIGMA)] * 3) - np.float32(0.5)
    field = np.where(inner, np.maximum(lead, _LEAST_LEAD), np.minimum(lead, -_LEAST_LEAD))
    vertices, faces, _, _ = marching_cubes(field, _LEVEL)
    vertices, last = vertices.astype(np.float64), np.array(field.shape) - 1
    # Its rounding depends on where the mask starts, but two parts must agree exactly where they meet.
    at_seam = ((vertices == 0) | (vertices == last)).any(axis=1)
    low, high = np.floor(vertices[at_seam]).astype(int), np.ceil(vertices[at_seam]).astype(int)
    shares = (field[*low.T] - np.float32(_LEVEL)) / (field[*low.T] - field[*high.T])
    vertices[at_seam] = low + (high - low) * shares[:, None]
    surface = _simplified(Surface(vertices, faces), last)
    return Surface(surface.vertices + origin, surface.faces)


def joined(parts: Sequence[Surface]) -> Surface:
    """Vertices that are exactly equal become one."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    vertices = np.concatenate([part.vertices for part in parts]) + 0.0
    _, first, places = np.unique(vertices.view("V24").ravel(), return_index=True, return_inverse=True)
    faces = np.concatenate([places[part.faces + start] for part, start in zip(parts, starts, strict=False)])
    return Surface(vertices[first], faces.astype(np.int32))


def _simplified(surface: Surface, last: Array) -> Surface:
    """The library may pinch or tear a thin part. Then the faces there are kept from it, and it tries again."""

    def at_border(points: Array) -> Array:
        return np.asarray(((points == 0) | (points == last)).any(axis=1))

    fixed = at_border(surface.vertices) | _in_specks(surface)
    for attempt in range(_ATTEMPTS):
        kept = np.asarray(fixed[surface.faces].any(axis=1))
        if kept.all():
            break
        free, simplifier = surface.part(~kept), pyfqmr.Simplify()
        simplifier.setMesh(free.vertices, free.faces)
        # Without aggressiveness, the error that it allows stays at `alpha`.
        simplifier.simplify_mesh(
            0, aggressiveness=0, alpha=_TOLERANCE, max_iterations=10, preserve_border=True, verbose=False
        )
        result = joined([Surface(*simplifier.getMesh()[:2]), surface.part(kept)])
        odd = result.odd_edges()
        if not len(pinches := odd[~at_border(odd)]):
            return result
        reach = 3.0 * (attempt + 1)
        fixed = fixed | (spatial.KDTree(pinches).query(surface.vertices, distance_upper_bound=reach)[0] < reach)
    return surface


def _in_specks(surface: Surface) -> Array:
    """Simplifying would fold these away."""
    count, ends = len(surface.vertices), (surface.faces[:, :2].ravel(), surface.faces[:, 1:].ravel())
    pieces = sparse.csgraph.connected_components(sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count)))[
        1
    ]
    return np.asarray(2 * np.bincount(pieces)[pieces] < _SPECK_FACES)
