"""The picture from which a user tells the class of one voxel. It shows the scan alone, so that it sways nobody."""

import functools

import numpy as np
from PIL import Image, ImageDraw

from ..core.arrays import Array
from ..core.geometry import Box, Shape, Spacing, as_shape
from ..imaging.volumes import Sliceable
from .pictures import brightness

# Close-ups reach so many of the shortest sides of a voxel from the point, and the wide view five times as many.
_REACH, _WIDE_REACH = 24, 122
_PANEL, _GAP, _CAPTION = 245, 4, 16
_TITLES = "around", "along z", "along y", "along x", "along z, more contrast"
# Places in the palette, after its greys. With one byte a pixel, a PNG is much quicker to write.
_WHITE, _OUTSIDE, _MARK = 253, 254, 255
_PALETTE = bytes([*np.linspace(0, 255, _WHITE + 1).round().astype(int).repeat(3), *(0, 24, 64), *(255, 214, 0)])


def point_picture(scan: Sliceable, point: Shape, spacing: Spacing, window: tuple[float, float]) -> Image.Image:
    """Its slice from afar, close-ups along the three axes, and the first again with the contrast of its own greys."""
    wide = _greys_around(scan, point, (0, *_radii(spacing, _WIDE_REACH)[1:]))[0]
    cube = _greys_around(scan, point, radii := _radii(spacing, _REACH))
    close_ups = [cube.take(radius, axis) for axis, radius in enumerate(radii)]
    planes = [*(brightness(each, window) for each in (wide, *close_ups)), brightness(_ranks(close_ups[0]) ** 2, (0, 1))]
    picture = _titled_page().copy()
    pen = ImageDraw.Draw(picture)
    for index, plane in enumerate(planes):
        left = index * (_PANEL + _GAP)
        panel = Image.fromarray(np.nan_to_num(np.round(_WHITE * plane), nan=_OUTSIDE).astype(np.uint8))
        picture.paste(panel.resize((_PANEL, _PANEL), Image.Resampling.NEAREST), (left, 0))
        _point_at(pen, np.array([left + _PANEL // 2, _PANEL // 2]), _PANEL / np.array(plane.shape[::-1]))
    picture.putpalette(_PALETTE)
    return picture


@functools.cache
def _titled_page() -> Image.Image:
    page = Image.new("L", (len(_TITLES) * (_PANEL + _GAP) - _GAP, _PANEL + _CAPTION))
    for index, title in enumerate(_TITLES):
        ImageDraw.Draw(page).text((index * (_PANEL + _GAP) + 2, _PANEL + 2), title, "silver")
    return page


def _radii(spacing: Spacing, reach: int) -> Shape:
    return as_shape(max(round(reach / side), 2) for side in spacing)


def _greys_around(scan: Sliceable, point: Shape, radii: Shape) -> Array:
    """(z, y, x), centred on the point, with NaN outside the scan."""
    box = Box.of((1, 1, 1)).moved(point).grown(radii)
    greys, within = np.full(box.shape, np.nan, np.float32), box.clipped(as_shape(scan.shape))
    greys[within.inside(box)] = scan[within.slices]
    return greys


def _ranks(greys: Array) -> Array:
    """Up to 1 for the brightest. Equal greys share their mean rank, and NaN stays."""
    ordered = np.sort(greys[is_inside := ~np.isnan(greys)])
    ranks = np.searchsorted(ordered, greys, "left") + np.searchsorted(ordered, greys, "right") + 1
    return np.where(is_inside, ranks / ranks[is_inside].max(), np.nan)


def _point_at(pen: ImageDraw.ImageDraw, centre: Array, voxel: Array) -> None:
    """Four ticks that leave the voxel itself clear."""
    for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        start = centre + direction * (voxel / 2 + 4)
        pen.line([tuple(start), tuple(start + 14 * direction)], _MARK)
