"""How a label volume lies against the scan, by their headers."""

import itertools
import logging
import re
from dataclasses import dataclass, field

import numpy as np

from ...core.addresses import Source
from ...core.arrays import Array
from ...core.errors import InputError
from ...core.geometry import Shape, describe_shape
from ...core.placement import Orientation, Placement
from ..scan_info import ScanInfo
from .regridding import Regridding

_PARALLEL, _NEARLY_PARALLEL, _TILTED = 0.9999, 0.99, 0.7
"""Cosines."""
_IN_PLACE = 0.75
"""In voxels. Programs differ on whether the origin is the first voxel's centre or its corner."""
_SAME_SIZE, _LEAST_OVERLAP = 0.02, 0.5
_AS_ZYX = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    """What a file of labels says of its voxels."""

    path: Source
    shape: Shape
    placement: Placement = field(default_factory=Placement)
    is_in_project_order: bool = False
    may_be_cropped: bool = False
    """Its program leaves out blank margins, so a corner at 0 is meant."""
    is_placed: bool = False
    """Its format has no blank header, so its place is meant, whatever it is."""
    counts_from_corner: bool = False
    """As in `Header`."""

    @property
    def orientation(self) -> Orientation | None:
        """None also for the blank one of a writer that knew no better."""
        own = self.placement.orientation
        return own if own and (self.is_placed or not _is_blank(own)) else None


def regridding_for(grid: Grid, scan: ScanInfo) -> Regridding:
    """If the project holds a part of the scan or a binned copy, the labels may be of that or of the whole."""
    if not (scan.cut and scan.whole):
        return _regridding(grid, scan)
    is_placed_alike = np.allclose(grid.placement.affine, scan.placement.affine, atol=1e-4) and grid.orientation
    if grid.shape == scan.shape and is_placed_alike:
        return Regridding.mirroring(scan.shape, (False, False, False))
    if grid.shape == scan.shape and not grid.orientation and not (grid.counts_from_corner and scan.voxel_size_um):
        return Regridding.mirroring(scan.shape, (_is_in_dicom_order(grid, scan), False, False))
    whole = _regridding(grid, scan.whole).onto(scan.shape, scan.cut.to_files)
    return Regridding.of(whole.own, whole.target, whole.mapping)


def _regridding(grid: Grid, scan: ScanInfo) -> Regridding:
    if grid.counts_from_corner:
        scan = scan.model_copy(update={"orientation": None})
    if grid.shape == scan.shape and (flipped := _flips(grid, scan)):
        return Regridding.mirroring(scan.shape, flipped)
    own = grid.placement.orientation
    # A blank header is true of a scan that has the same.
    if own and scan.orientation and (grid.orientation or (grid.may_be_cropped and _is_blank(scan.orientation))):
        found: Regridding | None = _between(grid, scan.shape, scan.placement)
        # The labels' header may share the voxel size that the user had to correct.
        found = found if found and (found.keeps_voxels or not scan.size_is_given) else None
    else:
        found = _as_resized(grid, scan) or _from_the_corner(grid, scan)
    if found and found.overlap >= _LEAST_OVERLAP:
        if grid.shape == scan.shape:
            logger.warning("By its header, %s is shifted or turned against the scan, so it is moved there.", grid.path)
        return found
    if grid.shape == scan.shape:
        raise InputError(
            f"By its header, {grid.path} is shifted, turned or mirrored out of the scan. Save it on the scan's own "
            "grid, or as TIFF if its voxels already are in the scan's order."
        )
    mend = "Give every slice, with 0 where there is no label, or a folder with an image per labelled slice."
    if sorted(grid.shape) == sorted(scan.shape):
        mend = "Put its axes in the scan's order."
    elif own:
        mend = "Its header does not place it within the scan. Save it uncropped, on the scan's own grid."
    raise InputError(
        f"{grid.path} is {describe_shape(grid.shape)} (z, y, x), but the scan is {describe_shape(scan.shape)}. {mend}"
    )


def _between(grid: Grid, shape: Shape, scan: Placement) -> Regridding:
    return Regridding.of(grid.shape, shape, np.linalg.solve(grid.placement.affine, scan.affine)[_AS_ZYX])


def _as_resized(grid: Grid, scan: ScanInfo) -> Regridding | None:
    """A volume that gives no place, and fills the same box as the scan with larger or smaller voxels."""
    if not (size := grid.placement.voxel_size_um) or not scan.voxel_size_um or grid.orientation:
        return None
    steps = np.divide(scan.voxel_size_um, size)
    is_same = np.abs(steps - 1) < _SAME_SIZE
    gaps = np.abs(np.multiply(scan.shape, steps) - grid.shape) / np.maximum(steps, 1)
    if is_same.all() or (gaps >= 1).any() or np.not_equal(grid.shape, scan.shape)[is_same].any():
        return None
    mapping: Array = np.diag([*np.where(is_same, 1, steps), 1])
    mapping[:3, 3] = (np.diag(mapping)[:3] - 1) / 2
    mirror = Regridding.mirroring(scan.shape, (_is_in_dicom_order(grid, scan), False, False))
    return Regridding.of(grid.shape, scan.shape, mapping @ mirror.mapping)


def _from_the_corner(grid: Grid, scan: ScanInfo) -> Regridding | None:
    """Programs put a scan that declares no place at 0, as exports do. Its voxels must then bear that out."""
    own = grid.placement.orientation or Orientation()
    if scan.orientation or not np.allclose(own.directions, Orientation().directions):
        return None
    if not (any(own.origin_mm) or grid.may_be_cropped):
        return None
    bins = np.ones(3)
    knew_no_size = (grid.placement.sides_mm == 1).all() and not grid.counts_from_corner
    if scan.voxel_size_um and not knew_no_size:
        ratios = grid.placement.sides_mm / scan.placement.sides_mm
        if not np.allclose(ratios, bins := np.rint(ratios), rtol=_SAME_SIZE):
            return None
    found = _between(grid, scan.shape, Placement.of(grid.placement.sides_mm / bins, "mm"))
    start = -(found.mapping[:3, 3] + 0.5) * bins + 0.5
    is_inside = (start > -0.5).all() and (start + (np.array(grid.shape) - 1) * bins < scan.shape).all()
    return found if is_inside and np.allclose(start, np.rint(start), rtol=0, atol=0.1) else None


def _flips(grid: Grid, scan: ScanInfo) -> tuple[bool, ...] | None:
    """Converters often mirror an axis and say so in the header."""
    own = grid.placement.orientation
    if own and own == scan.orientation:
        return False, False, False
    if not own or not scan.orientation or not grid.orientation:
        return _is_in_dicom_order(grid, scan), False, False
    pairs = itertools.product(*(filter(None, (each, each.alternative)) for each in (own, scan.orientation)))
    fitting = [flips for one, other in pairs if (flips := _flips_between(one, other, scan))]
    # Where a file has two orientations, a program that read one of them has kept the voxels' order.
    return min(fitting, key=any, default=None)


def _flips_between(own: Orientation, scans: Orientation, scan: ScanInfo) -> tuple[bool, ...] | None:
    units = [each / np.linalg.norm(each, axis=1)[:, None] for each in (own.directions, scans.directions)]
    agreement = np.sum(units[0] * units[1], axis=1)
    if (agreement > _NEARLY_PARALLEL).all() and not any(own.origin_mm):
        return False, False, False
    placement = Placement(voxel_size_um=scan.voxel_size_um, orientation=scans)
    corner = ((np.array(scan.shape) - 1) * (agreement < 0))[::-1]
    shift = np.linalg.solve(placement.affine, [*own.origin_mm, 1])[:3] - corner
    # Most programs take a tilted scan for an upright one, so z need only point to the same side of the slices.
    is_tilted = np.linalg.norm(scans.directions[0]) > 1.001
    is_parallel = (np.abs(agreement) >= [_TILTED if is_tilted else _PARALLEL, _PARALLEL, _PARALLEL]).all()
    return tuple((agreement < 0).tolist()) if is_parallel and np.abs(shift).max() < _IN_PLACE else None


def _is_in_dicom_order(grid: Grid, scan: ScanInfo) -> bool:
    """Whether a volume that gives no place runs against z, as the scan's DICOM files do.

    Fiji shows the files in their own order, and ITK and the project in that of z, so only the user can tell.
    """
    names, said = scan.numbering, re.search(r"(dicom|project)[-_ ]?order", grid.path.name.casefold())
    if not names or names.reordered is None or names.direction > 0:
        return False
    if said[1] == "project" if said else grid.is_in_project_order:
        return False
    if said and names.direction < 0:
        return True
    as_files = "put `dicom-order` in its name" if names.direction else "save its slices under the names of those files"
    raise InputError(
        f"The scan's DICOM files are not numbered along z, and {grid.path} does not say in which order its slices "
        f"are. If it was drawn on those files, as in Fiji, {as_files}. If it was drawn on the project's scan or an "
        "export, or in 3D Slicer or ITK, put `project-order` in its name."
    )


def _is_blank(orientation: Orientation) -> bool:
    return not any(orientation.origin_mm) and np.array_equal(np.abs(orientation.directions), Orientation().directions)
