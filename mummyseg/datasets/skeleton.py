"""A bird's bones, as hollow tubes in the warped frame of the bundle: head at z = -1, back towards -y."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .classes import AIR, BONE
from .fields import Field, Labels, unit_axes

Point = tuple[float, float, float]
Tube = tuple[Point, Point, float, float]  # start, end, radius, extra radius at both ends

WALL = 0.03


def bird_bones(rng: np.random.Generator) -> Iterator[Tube]:
    def near(z: float, y: float, x: float) -> Point:
        dz, dy, dx = rng.uniform(-0.025, 0.025, 3).tolist()
        return z + 2 * dz, y + dy, x + dx

    for side in (-1, 1):
        shoulder, elbow = near(-0.45, -0.1, 0.28 * side), near(0.45, -0.13, 0.36 * side)
        yield shoulder, elbow, 0.072, 0.025
        yield near(0.4, 0.04, 0.38 * side), near(-0.8, 0.1, 0.3 * side), 0.054, 0.016
        yield near(-0.2, 0.25, 0.15 * side), near(0.95, 0.15, 0.13 * side), 0.066, 0.022
        yield near(0.6, -0.1, 0.2 * side), near(1.0, -0.02, 0.19 * side), 0.052, 0.018
        for height in np.linspace(-0.35, 0.45, 6).tolist():
            arc = np.linspace(0.3, 2.4, 6).tolist()
            rib = [(height + 0.09 * a, -0.2 * float(np.cos(a)), 0.23 * side * float(np.sin(a))) for a in arc]
            for start, end in pairwise(rib):
                yield start, end, 0.018, 0
    spine = [(z, -0.21 + 0.1 * z * z, 0.03 * float(np.sin(4 * z))) for z in np.linspace(-0.6, 1, 13).tolist()]
    for start, end in pairwise(spine):
        yield start, end, 0.046, 0.02
    yield (-0.62, 0.08, 0.0), near(0.0, 0.3, 0.0), 0.034, 0  # the beak, folded onto the breast
    yield near(-0.8, -0.03, 0.0), near(-0.68, 0.0, 0.0), 0.16, 0  # the skull
    yield near(-0.68, 0.1, -0.11), near(-0.68, 0.1, 0.11), 0.05, 0.035  # the eye sockets


def add_skeleton(rng: np.random.Generator, labels: Labels, y: Field, x: Field) -> None:
    """Draw the bones into `labels`; `y` and `x` are each voxel's place in the bundle's frame."""
    depth, height, width = labels.shape
    z = np.broadcast_to(unit_axes((depth, height, width))[0], labels.shape)
    voxel = 2 / min(height, width)
    wall = max(WALL, 1.1 * voxel)  # a thinner wall would leak in a small volume
    core = np.nonzero(y * y + x * x < 0.55**2)
    z, y, x, core_labels = z[core], y[core], x[core], labels[core]

    for start, end, radius, flare in bird_bones(rng):
        # The core's voxels are sorted by z, so each bone only has to visit one run of them.
        reach = radius + flare + voxel
        limits = np.array([min(start[0], end[0]) - reach, max(start[0], end[0]) + reach], np.float32)
        run = slice(*np.searchsorted(z, limits))
        offset = np.stack([z[run] - start[0], y[run] - start[1], x[run] - start[2]])
        axis = np.subtract(end, start, dtype=np.float32)
        along = np.clip(axis @ offset / (axis @ axis), 0, 1)
        distance = np.linalg.norm(offset - axis[:, None] * along, axis=0)
        outside = distance - radius - flare * np.square(np.square(2 * along - 1))
        core_labels[run][outside < 0] = BONE
        core_labels[run][outside < -wall] = AIR
    labels[core] = core_labels
