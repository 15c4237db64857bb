"""What the grey values of a scan mean, from their histogram alone."""

from typing import Self

import numpy as np
from scipy import ndimage

from ...core.arrays import Array, Floats
from ...core.errors import InputError
from ...core.records import Record

_BINS = 256
# Over the densest bone of a typical slice, both taken from air. The second is for metal that saturates the scale.
_METAL_RATIO, _SATURATED_RATIO = 1.6, 1.2


class Greys(Record):
    air: float
    matter: float
    """Above this, a voxel is not air."""
    tissue: float
    bone: float | None
    metal: float | None

    @classmethod
    def of(cls, slices: Array, peaks: Array, matter: float | None = None, metal: float | None = None) -> Self:
        """From a sample of slices, and the highest value of every slice. `matter` and `metal` may be given."""
        slices = slices.astype(np.float32)
        values = _without_padding(slices)
        air, top = _lowest_peak(values), float(np.quantile(values, 0.995))
        smooth = ndimage.uniform_filter(np.maximum(slices, values.min()), (1, 3, 3))
        noise = air - float(np.quantile(smooth[(smooth > values.min()) | (smooth >= air)], 0.002))
        floor = air + max(min(1.5 * noise, 0.15 * (top - air)), 0.04 * (top - air))
        solid = smooth[ndimage.minimum_filter(smooth, (1, 3, 3)) > (floor if matter is None else matter)]
        if not len(solid) or solid.max() <= air:
            raise InputError("The scan shows nothing but air. Check the scan, and --air if you gave it.")
        light, tissue = np.quantile(solid, [0.1, 0.75]).tolist()
        densest = float(np.median(peaks[peaks >= tissue])) if peaks.max() >= tissue else tissue
        return cls(
            air=air,
            matter=max(floor, (air + light) / 2) if matter is None else matter,
            tissue=max(tissue, floor),
            bone=tissue + 0.3 * (densest - tissue) if densest - air > 1.4 * (tissue - air) else None,
            metal=_metal(peaks, air, densest) if metal is None else metal,
        )

    def relative(self, values: Array | float) -> Floats:
        """0 for air, and 1 for soft tissue."""
        return np.maximum((np.asarray(values, np.float32) - self.air) / (self.tissue - self.air), 0)


def _without_padding(slices: Floats) -> Floats:
    """Scanners fill the corners outside their round field of view with a value below air."""
    y, x = (np.arange(side) - side / 2 for side in slices.shape[1:])
    is_lowest, radii = slices == slices.min(), np.hypot(y[:, None], x)
    in_view = radii < 0.9 * radii[~is_lowest.all(axis=0)].max(initial=0)
    is_padded = is_lowest[:, 0, 0].all() and is_lowest[:, in_view].sum() <= 0.02 * is_lowest.sum()
    return slices[~is_lowest] if is_padded and not is_lowest.all() else slices.ravel()


def _lowest_peak(values: Floats) -> float:
    low, high = np.quantile(values, [0.001, 0.995])
    if low == high:
        return float(low)
    counts, edges = np.histogram(values, _BINS, (low, high))
    smooth = np.pad(ndimage.gaussian_filter1d(counts.astype(float), 2, mode="constant"), 1)
    peak = first_peak(smooth, 0.05 * smooth.max()) - 1
    return float(np.median(values[(values >= edges[max(peak - 6, 0)]) & (values <= edges[min(peak + 7, _BINS)])]))


def first_peak(heights: Array, prominence: float) -> int:
    """As the first of SciPy's `find_peaks`, which takes longer to import than the greys take to fit.
    The heights start and end with their lowest."""

    def stands_out(at: int) -> bool:
        higher = np.flatnonzero(np.r_[True, heights > heights[at], True])
        before, after = heights[higher[higher <= at].max() : at], heights[at : higher[higher > at].min() - 1]
        return bool(heights[at] - max(before.min(), after.min()) >= prominence)

    start = next(at for at in range(1, len(heights)) if heights[at] > heights[at - 1] and stands_out(at))
    return int(start + (np.argmax(heights[start:] != heights[start]) - 1) // 2)


def _metal(peaks: Array, air: float, densest: float) -> float | None:
    """Bone lies in nearly every slice, and metal in few."""
    highest, usual = float(peaks.max()), air + _METAL_RATIO * (densest - air)
    if highest > usual:
        return usual
    saturates = np.count_nonzero(peaks == highest) > 1 and highest - air > _SATURATED_RATIO * (densest - air)
    return highest - 0.02 * (highest - air) if saturates else None
