"""Time the histogram and LBP kernels on the whole mummy, for small and large radii."""

import timeit

import numpy as np
import tifffile
from harness import arguments, header, row

from mummyseg.core.geometry import CUBIC
from mummyseg.features.base import Feature
from mummyseg.features.histogram import Histogram
from mummyseg.features.lbp import LocalBinaryPatterns


def nanoseconds(feature: Feature, volume: np.ndarray) -> float:
    """Per voxel of the volume, with the work on its mirrored halo included."""
    padded = np.pad(volume, [(width, width) for width in feature.halo(CUBIC)], "symmetric")
    out = np.zeros((len(feature.columns()), *volume.shape), np.float32)
    return 1e9 * min(timeit.repeat(lambda: feature.compute(padded, CUBIC, out), number=1, repeat=4)) / volume.size


def main() -> None:
    options = arguments(__doc__, radii=(3, 8, 32))
    volume = tifffile.imread(options.data / "mummy/volume.tif").astype(np.float32)
    header("Radius", "Histogram of 32 bins, ns per voxel", "LBP in three planes, ns per voxel")
    for radius in options.radii:
        features = Histogram(radius=radius, bins=32).fitted(volume.ravel()), LocalBinaryPatterns(radius=radius)
        row(radius, *(f"{nanoseconds(feature, volume):.1f}" for feature in features))


if __name__ == "__main__":
    main()
