"""How a scan's voxels and axes compare with those that a model was trained on."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..core.errors import MismatchError
from ..core.geometry import Shape, Spacing, as_shape, describe_shape
from ..core.placement import Directions
from ..imaging.resampling import Grid

_TOLERANCE = 0.05
# Past the first, the scan lacks the detail that the model goes by. Past the second, the unit is probably wrong.
_MOST_COARSER, _MOST_FINER = 4, 16
_UNTURNED: tuple[Shape, tuple[bool, ...]] = (0, 1, 2), (False, False, False)


def check_voxel_size(known: Spacing | None, size: Spacing | None) -> None:
    """For scans that a model learns from, which are not resampled."""
    if (_steps(known, size) != 1).any():
        raise MismatchError(f"{_both(known, size)} Train a model on this scan alone, or resample it.")


def grid_for(
    known: Spacing | None,
    known_directions: Directions | None,
    shape: Shape,
    size: Spacing | None,
    directions: Directions | None,
) -> Grid | None:
    """That on which the scan is as the model knows it. None if it is so already.

    The scan is only turned if both declare an orientation.
    """
    axes, is_reversed = _turn(known_directions, directions) if known_directions and directions else _UNTURNED
    steps = _steps(known, size and (size[axes[0]], size[axes[1]], size[axes[2]]))
    if (steps == 1).all() and (axes, is_reversed) == _UNTURNED:
        return None
    if (steps != 1).any() and not known:
        raise MismatchError(
            f"{_both(known, size)} Train it again with its scan's --voxel-size, so that it can resample."
        )
    if steps.min() < (1 - _TOLERANCE) / _MOST_COARSER or steps.max() > _MOST_FINER:
        raise MismatchError(
            f"{_both(known, size)} It can resample sides that are up to {_MOST_COARSER} times as long, or "
            f"{_MOST_FINER} times as short. Check --voxel-size, or train a model on this scan."
        )
    return Grid(shape, as_shape(np.maximum(np.rint(np.take(shape, axes) / steps), 1)), axes, is_reversed)


def shared_directions(met: Sequence[Directions | None]) -> Directions | None:
    """Of the scans that a model learns from. If they lie differently, it knows no one way to turn another."""
    last = met[-1]
    return last if last and all(each and _turn(last, each) == _UNTURNED for each in met) else None


def _steps(known: Spacing | None, size: Spacing | None) -> np.ndarray:
    """The model's sides over the scan's. Where it knows no size, only the voxels' proportions can be compared."""
    if known and not size:
        raise MismatchError(
            f"The model was trained on {describe_voxels(known)}. Give this scan's --voxel-size to `ingest` or `run`."
        )
    ratios = np.divide(size, known or min(size)) if size else np.ones(3)
    return np.where(np.abs(ratios - 1) > _TOLERANCE, 1 / ratios, 1)


def _turn(known: Directions, directions: Directions) -> tuple[Shape, tuple[bool, ...]]:
    """For each of the model's axes, the scan's that lies nearest, and whether it runs the other way."""
    cosines = np.array(known) @ np.transpose(directions)
    axes = max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    return as_shape(axes), tuple((cosines[range(3), axes] < 0).tolist())


def _both(known: Spacing | None, size: Spacing | None) -> str:
    return f"The model was trained on {describe_voxels(known)}, but this scan has {describe_voxels(size)}."


def describe_voxels(size: Spacing | None) -> str:
    return f"voxels of {describe_shape(f'{side:g}' for side in size)} µm" if size else "cubic voxels"


def describe_grid(grid: Grid, known: Spacing | None) -> str:
    axes = ", ".join("-" * back + "zyx"[axis] for axis, back in zip(grid.axes, grid.reversed, strict=True))
    changes = {
        f"resampled to {describe_voxels(known)}": (grid.steps != 1).any(),
        f"turned, with {axes} as its z, y, x": (grid.axes, grid.reversed) != _UNTURNED,
    }
    return " and ".join(change for change, is_made in changes.items() if is_made) or "as it is"
