"""What becomes of a scan's place in formats that hold only an upright grid of voxels."""

import logging
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.geometry import CUBIC
from ..core.placement import Orientation
from ..core.tilt import tilt_degrees
from .result_view import ResultView
from .scan_info import ScanInfo

_MEND = "A .nrrd or a mesh has the true shape."

logger = logging.getLogger(__name__)


def grid_origin(scan: ScanInfo) -> Array:
    """The centre of its first voxel along z, y and x, in micrometres, or in voxels if their size is unknown.

    Where the scan is turned against the world, this counts from the first voxel of its files.
    """
    own = scan.placement.orientation or Orientation()
    if own.directions != Orientation().directions:
        return scan.offset_um
    return np.asarray(np.multiply(own.origin_mm[::-1], 1e3 if scan.voxel_size_um else 1))


def first_voxel(view: ResultView) -> Array:
    """Where the view's first voxel lies on that grid, along z, y and x, in voxels of the view."""
    first_of_scan = grid_origin(view.info) / (view.info.voxel_size_um or CUBIC)
    return np.asarray((first_of_scan - 0.5) / 2**view.level + 0.5 + view.box.start)


def warn_of_tilt(view: ResultView, cause: str) -> None:
    """`cause` names the file, and says who loses the tilt."""
    if degrees := tilt_degrees(view.info.placement):
        logger.warning(
            "%s the scan's gantry tilt of %.3g degrees, so shapes lean, and only volumes are true. %s",
            *(cause, degrees, _MEND),
        )


def warn_of_distortion(out: Path, view: ResultView) -> None:
    """For a file that holds the voxel size, but no directions."""
    warn_of_tilt(view, f"{out.name} does not hold")
    if np.linalg.det(view.affine) < 0:
        logger.warning(
            "%s does not say that the scan's axes are left-handed, so in 3D it shows a mirror image. %s",
            out.name,
            _MEND,
        )
