"""The picture from which a user tells the class of one voxel. It shows the scan alone, so that it sways nobody."""

import numpy as np
from PIL import Image, ImageDraw

from ..core.arrays import Array
from ..core.geometry import Box, Shape, Spacing, as_shape
from ..imaging.volumes import Sliceable
from .pictures import as_image, grey_picture

# Close-ups reach so many of the shortest sides of a voxel from the point, and the wide view five times as many.
_REACH, _WIDE_REACH = 24, 122
_PANEL, _GAP, _CAPTION = 245, 4, 16
_MARK, _OUTSIDE = (255, 214, 0), (0, 24, 64)


def point_picture(scan: Sliceable, point: Shape, spacing: Spacing, window: tuple[float, float]) -> Image.Image:
    """Its slice from afar, close-ups along the three axes, and the first again with the contrast of its own greys."""
    from scipy.stats import rankdata

    views = [("around", 0, _WIDE_REACH), *((f"along {name}", axis, _REACH) for axis, name in enumerate("zyx"))]
    planes = [(name, _plane(scan, point, spacing, axis, reach), window) for name, axis, reach in views]
    ranks = rankdata(planes[1][1], nan_policy="omit").reshape(planes[1][1].shape)
    planes.append(("along z, more contrast", ranks**2, (0, float(np.nanmax(ranks)) ** 2)))
    picture = Image.new("RGB", (len(planes) * (_PANEL + _GAP) - _GAP, _PANEL + _CAPTION))
    pen = ImageDraw.Draw(picture)
    for index, (name, greys, limits) in enumerate(planes):
        left = index * (_PANEL + _GAP)
        panel = as_image(np.where(np.isnan(greys)[..., None], _OUTSIDE, grey_picture(greys, limits)))
        picture.paste(panel.resize((_PANEL, _PANEL), Image.Resampling.NEAREST), (left, 0))
        pen.text((left + 2, _PANEL + 2), name, "silver")
        _point_at(pen, np.array([left + _PANEL // 2, _PANEL // 2]), _PANEL / np.array(greys.shape[::-1]))
    return picture


def _plane(scan: Sliceable, point: Shape, spacing: Spacing, axis: int, reach: int) -> Array:
    """(row, column), centred on the point, with NaN outside the scan."""
    radii = as_shape(0 if at == axis else max(round(reach / side), 2) for at, side in enumerate(spacing))
    box = Box.of((1, 1, 1)).moved(point).grown(radii)
    greys, within = np.full(box.shape, np.nan, np.float32), box.clipped(as_shape(scan.shape))
    greys[within.inside(box)] = scan[within.slices]
    return greys.squeeze(axis)


def _point_at(pen: ImageDraw.ImageDraw, centre: Array, voxel: Array) -> None:
    """Four ticks that leave the voxel itself clear."""
    for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        start = centre + direction * (voxel / 2 + 4)
        pen.line([tuple(start), tuple(start + 14 * direction)], _MARK)
