"""How thick the bandage is. Where it lies on the skin, little else tells the two apart."""

import numpy as np
from scipy import ndimage

from ...core.arrays import Array, Floats
from ...kernels.patch_means import PATCH, patch_means
from .geodesic import by_pixel
from .parts import BANDAGE, HOLLOW
from .sections import Section
from .squares import box_around, grown

# Of the usual thickness.
_THINNEST, _THICKEST, _REACH = 0.55, 1.8, 0.7
_LEAST_DEPTH = 1.5


def inner_wall(section: Section, is_far: Array) -> Array:
    """The bandage's pixels next to a deeper one that is hollow, or in a patch that is far from the exterior."""
    wall, box = np.zeros(section.parts.shape, bool), box_around(section.parts == BANDAGE, 1)
    is_matter, depth = section.parts[box] == BANDAGE, section.depth[box]
    is_beyond = (section.parts[box] == HOLLOW) | (is_matter & by_pixel(is_far)[box])
    inwards = grown(depth * is_beyond, 3) > depth + 0.9
    # Nearer to the slice's edge than to the exterior, a pixel's true depth is unknown: the edge may cut the mummy.
    is_measured = (depth > _LEAST_DEPTH) & (depth <= section.from_edge[box] + 1)
    wall[box] = is_matter & ~is_beyond & ~section.is_blinded[box] & inwards & is_measured
    return wall


def usual_thickness(wall_depths: Array) -> float:
    """Their mode, which cavities deep in the body do not move."""
    if not len(wall_depths):
        return _LEAST_DEPTH
    counts, edges = np.histogram(np.log(wall_depths), 100)
    width = 0.15 / (edges[1] - edges[0])
    return float(np.exp(edges[ndimage.gaussian_filter1d(counts.astype(float), width, mode="constant").argmax() + 1]))


def local_thickness(section: Section, wall: Array, usual: float) -> Floats:
    """By patch: that of the wall nearby, or where none is, the usual one."""
    wall = wall & (section.depth > _THINNEST * usual) & (section.depth < _THICKEST * usual)
    sums, weights = (
        ndimage.gaussian_filter(patch_means(each), _REACH * usual / PATCH) for each in (wall * section.depth, wall)
    )
    doubt = 0.02 / usual
    return np.asarray((sums + doubt * usual) / (weights + doubt))
