"""Tilted plates, rods, lattices and tubes whose morphometry is known, for benchmarks/morphometry.py and the tests.

Lengths are in millimetres, and `steps` is (world axis, zyx).
"""

import functools
from pathlib import Path

import nrrd
import numpy as np
from scipy import spatial
from scipy.spatial.transform import Rotation

import mummyseg

GRIDS = {
    "cubic": np.eye(3),
    "2×1×1": np.diag([2.0, 1, 1]),
    "1.5×1×1.2": np.diag([1.5, 1, 1.2]),
    "1.5×1×1, gantry tilt 25°": np.array([[1.5, 0, 0], [0.7, 1, 0], [0, 0, 1]]),
}


def turned_points(steps: np.ndarray, side: float, seed: int) -> np.ndarray:
    """(z, y, x, 3): the centres of a cube of voxels around the origin, turned and shifted at random."""
    rng, shape = np.random.default_rng(seed), np.rint(side / np.diag(steps)).astype(int)
    points = (np.moveaxis(np.indices(shape), 0, -1) - shape / 2) @ steps.T + rng.random(3)
    return (points @ Rotation.random(rng=rng).as_matrix()).astype(np.float32)


def _from_nodes(points: np.ndarray, period: float | np.ndarray) -> np.ndarray:
    return np.abs((points + period / 2) % period - period / 2)


def plates(points: np.ndarray, thickness: float, period: float) -> np.ndarray:
    return _from_nodes(points[..., 0], period) < thickness / 2


def rods(points: np.ndarray, thickness: float, period: float) -> np.ndarray:
    return np.hypot(*_from_nodes(np.moveaxis(points, -1, 0)[:2], period)) < thickness / 2


def lattice(points: np.ndarray, thickness: float, period: float) -> np.ndarray:
    """Round rods along all three axes. It has two loops for each cube."""
    squares = _from_nodes(points, period) ** 2
    return squares.sum(axis=-1) - squares.max(axis=-1) < thickness**2 / 4


@functools.cache
def lattice_means(period: float) -> tuple[float, float]:
    """The mean local thickness of a lattice of rods 1 thick, and of its spaces, by brute force and without voxels.

    A node is thicker than its rods. By symmetry, one eighth of a cube will do.
    """
    rng, half = np.random.default_rng(0), period / 2
    along, around = np.meshgrid(np.linspace(0, half, 150), np.linspace(0, np.pi / 2, 80))
    wall = np.stack([along, np.cos(around) / 2, np.sin(around) / 2], -1).reshape(-1, 3)
    wall = np.vstack([np.roll(wall, axis, 1) for axis in range(3)])
    surface, means = spatial.KDTree(wall[~lattice(wall, 0.9999, period)]), []
    grid = np.stack(np.meshgrid(*[np.linspace(0, half, 41)] * 3), -1).reshape(-1, 3)
    for is_rod in (True, False):
        centres, points = (each[lattice(each, 1, period) == is_rod] for each in (grid, half * rng.random((6000, 3))))
        radii = surface.query(centres)[0]
        largest = [radii[np.linalg.norm(centres - point, axis=1) <= radii].max(initial=0) for point in points[:1000]]
        means.append(2 * np.mean([radius for radius in largest if radius]))
    return means[0], means[1]


def write_volume(path: Path, values: np.ndarray, steps: np.ndarray) -> Path:
    header = {"space": "left-posterior-superior", "space directions": steps.T[::-1, ::-1], "encoding": "raw"}
    header["space units"] = ["mm"] * 3
    nrrd.write(str(path), values.astype(np.min_scalar_type(int(values.max()))), header, index_order="C")
    return path


def project_of(labels: np.ndarray, steps: np.ndarray, folder: Path) -> Path:
    """A project whose scan and whose only result are these labels."""
    folder.mkdir(exist_ok=True)
    volume = write_volume(folder / "labels.nrrd", labels, steps)
    mummyseg.ingest(volume, folder / "project", workers=1)
    mummyseg.import_labels(folder / "project", volume, workers=1)
    return folder / "project"
