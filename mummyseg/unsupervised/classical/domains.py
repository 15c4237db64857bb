"""The scan as a transform approximates it, on the scan's own grid."""

import functools
from collections.abc import Callable
from typing import Self

import numpy as np
import pywt

from ...core.arrays import Array, Floats
from ...core.geometry import Box, Shape, as_shape
from ...core.records import Component
from ...imaging.filters import correlate
from ...imaging.volumes import Sliceable, read_mirrored
from .radon import finite_radon, inverse_radon

_SIGMAS_OF_NOISE = 4


class Domain(Component):
    wavelet: str = "haar"
    levels: int = 1
    dimensions: int = 3
    tile: int = 7

    @property
    def halo(self) -> Shape:
        return 0, 0, 0

    @property
    def grid(self) -> Shape:
        """It works on whole cells of this shape, counted from the scan's corner."""
        return 1, 1, 1

    def fitted(self, tiles: Callable[[], Floats]) -> Self:
        """`tiles` reads a sample of the scan."""
        return self

    def source(self, box: Box) -> Box:
        """What it reads for a box."""
        return self._aligned(box).grown(self.halo)

    def read(self, scan: Sliceable, box: Box) -> Floats:
        values = self._approximate(read_mirrored(scan, self.source(box)).astype(np.float32))
        return values[box.inside(self._aligned(box))]

    def _approximate(self, values: Floats) -> Floats:
        """Without the halo."""
        return values

    def _aligned(self, box: Box) -> Box:
        start, stop, grid = np.array([box.start, box.stop, self.grid])
        return Box(as_shape(start - start % grid), as_shape(stop + -stop % grid))

    def _by_axis(self, value: int, along_z_in_2d: int) -> Shape:
        return value if self.dimensions == 3 else along_z_in_2d, value, value

    @property
    def _reach(self) -> int:
        return int((pywt.Wavelet(self.wavelet).dec_len - 1) * (2**self.levels - 1))


class Spatial(Domain):
    kind: str = "spatial"


class Wavelet(Domain):
    """The approximation of the stationary transform. A decimated one would tie every border to its coarse grid."""

    kind: str = "wavelet"

    @property
    def halo(self) -> Shape:
        return self._by_axis(self._reach, 0)

    def _approximate(self, values: Floats) -> Floats:
        low, taps = np.array(pywt.Wavelet(self.wavelet).dec_lo), np.ones(1)
        for level in range(self.levels):
            spread = np.zeros((len(low) - 1 << level) + 1)
            spread[:: 2**level] = low
            taps = np.convolve(taps, np.correlate(spread, spread, "full") / 2)
        return correlate(values, [(taps if reach else np.ones(1)).astype(np.float32) for reach in self.halo])


class Packet(Domain):
    """Every band is split again at each level. The approximation stays, and so do details that stand out of the
    noise."""

    kind: str = "packet"
    noise: float = 0

    @property
    def halo(self) -> Shape:
        return self._by_axis(self._reach + -self._reach % 2**self.levels, 0)

    @property
    def grid(self) -> Shape:
        return self._by_axis(2**self.levels, 1)

    def fitted(self, tiles: Callable[[], Floats]) -> Self:
        details = np.abs(pywt.dwt(tiles(), "haar")[1])
        return self.model_copy(
            update={"noise": float(np.median(details[details > 0])) / 0.6745 if details.any() else 0}
        )

    def _approximate(self, values: Floats) -> Floats:
        axes = range(3 - self.dimensions, 3)
        bands = functools.reduce(self._split, axes, values)
        is_kept = np.abs(bands) > _SIGMAS_OF_NOISE * self.noise
        is_kept[tuple(slice(side // cell) for side, cell in zip(values.shape, self.grid, strict=True))] = True
        whole = Box.of(values.shape)
        return functools.reduce(self._merge, axes, bands * is_kept)[whole.grown(as_shape(-np.array(self.halo))).slices]

    def _split(self, values: Floats, axis: int) -> Floats:
        """The bands come to lie one after another along the axis."""
        rows = np.moveaxis(values, axis, -1)
        bands = rows
        for level in range(self.levels):
            halves = pywt.dwt(bands.reshape(-1, rows.shape[-1] >> level), self.wavelet, "periodization")
            bands = np.hstack(halves)
        return np.moveaxis(bands.reshape(rows.shape), -1, axis)

    def _merge(self, values: Floats, axis: int) -> Floats:
        rows = np.moveaxis(values, axis, -1)
        bands = rows
        for level in reversed(range(self.levels)):
            bands = pywt.idwt(*np.hsplit(bands.reshape(-1, rows.shape[-1] >> level), 2), self.wavelet, "periodization")
        return np.moveaxis(bands.reshape(rows.shape), -1, axis)


class Ridgelet(Domain):
    """In each tile of a slice, the wavelet approximation of every Radon projection."""

    kind: str = "ridgelet"

    @property
    def grid(self) -> Shape:
        return 1, self.tile, self.tile

    def _approximate(self, values: Floats) -> Floats:
        side, (depth, height, width) = self.tile, values.shape
        tiles = values.reshape(depth, height // side, side, width // side, side)
        smoothed = np.tensordot(tiles, _ridgelet_response(side, self.wavelet, self.levels), ((2, 4), (0, 1)))
        return smoothed.swapaxes(2, 3).reshape(values.shape)


@functools.cache
def _ridgelet_response(side: int, wavelet: str, levels: int) -> Array:
    """(y, x, y, x): what becomes of each pixel alone. All steps are linear, so this stands for them."""
    sums, lengths = finite_radon(np.eye(side**2).reshape((side,) * 4)), []
    for _ in range(levels):
        lengths.append(sums.shape[-1])
        sums, _ = pywt.dwt(sums, wavelet, "periodization")
    for length in reversed(lengths):
        sums = pywt.idwt(sums, None, wavelet, "periodization")[..., :length]
    return inverse_radon(sums).astype(np.float32)
