"""A slice for a figure: in true proportions, turned as radiologists look at it, with its labels over it."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array
from ..core.geometry import Box
from ..kernels.drawing import overlay, sample_slice

_UP = 2


@dataclass(frozen=True)
class SliceFrame:
    """How the slices of a region lie on the page. A tilted scan's lean, as they do in the world."""

    axis: int
    to_page: Array
    """(2, 3): from a place (row, column, 1) in the full-size slice to millimetres down and to the right."""
    height: float
    width: float

    @classmethod
    def of(cls, affine: Array, region: Box, axis: int) -> Self:
        """`affine` is the scan's. The world's left is on the right, and its top, or else its front, is at the top."""
        steps = np.delete(affine[:3, 2::-1].T, axis, 0)
        across, along = sorted(steps, key=lambda step: np.abs(step).argmax())
        right = across / np.linalg.norm(across) * np.sign(across[np.abs(across).argmax()])
        down = along - right * (along @ right)
        leading = np.abs(down).argmax()
        down = down / np.linalg.norm(down) * np.sign(down[leading]) * (-1 if leading == _UP else 1)
        turn = np.array([down, right]) @ steps.T
        corners = np.array(list(itertools.product(*np.delete(region.ranges, axis, 0)))) @ turn.T
        height, width = np.ptp(corners, axis=0).tolist()
        return cls(axis, np.column_stack([turn, -corners.min(axis=0)]), height, width)

    def sampled(self, grey: Array, labels: Array, box: Box, level: int, pixels: tuple[int, int]) -> tuple[Array, Array]:
        """The greys and ids of so many pixels (row, column), from one slice of a box on a level of the pyramid.

        Where the scan is not, the grey is infinitely dark and the id is -1.
        """
        from scipy.ndimage import uniform_filter

        back, side = np.linalg.inv(self.to_page[:, :2]) / 2**level, self.width / pixels[1]
        first = back @ (side / 2 - self.to_page[:, 2]) - np.delete(box.start, self.axis) - 0.5
        greys, ids = np.full(pixels, -np.inf, np.float32), np.full(pixels, -1, np.int32)
        # Where a pixel spans several voxels, one of them alone would show more noise than the scan has.
        spans = np.abs(side * back).max(axis=1)
        grey = uniform_filter(grey.astype(np.float32), (2 * np.floor(spans / 2) + 1).astype(int), mode="nearest")
        sample_slice(grey, labels.astype(np.int32), np.column_stack([side * back, first]), greys, ids)
        return greys, ids


def overlaid(
    greys: Array, ids: Array, window: tuple[float, float], colours: Array, opacity: float, outline: int
) -> Array:
    """(row, column, RGB) in bytes. Greys are linear within the window. `colours` is a `colour_table`, and each class
    gets a line of so many pixels within its border."""
    low, high = window
    grey = (255 * np.clip((greys - low) / (high - low), 0, 1) + 0.5).astype(np.uint8)
    overlay(grey, ids, colours, float(opacity), outline, picture := np.empty((*ids.shape, 3), np.uint8))
    return picture
