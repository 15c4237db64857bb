"""The gantry tilt of a scan, which shears its grid: each slice lies to one side of the one before."""

import math

import numpy as np

from .arrays import Array
from .placement import Orientation, Placement

_ROUNDING = 1e-4


def tilt_degrees(placement: Placement) -> float:
    """The angle between the slices' normal and the step from one to the next; 0 for a scan that is only turned."""
    stretch = np.linalg.norm((placement.orientation or Orientation()).directions, axis=1).max()
    return math.degrees(math.acos(1 / stretch)) if stretch > 1 + _ROUNDING else 0.0


def voxel_steps(placement: Placement) -> Array:
    """(LPS, zyx): how far one voxel along each axis leads, in millimetres."""
    return placement.affine[:3, 2::-1]
