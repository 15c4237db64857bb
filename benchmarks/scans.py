"""Large scans, made by mirroring a small one and adding fresh noise, so that nothing is empty or repeated."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from harness import mummyseg, trained

from mummyseg.core.geometry import Shape
from mummyseg.core.system import allocated_cores
from mummyseg.datasets.generate import generate_mummy
from mummyseg.imaging.volumes import mirror
from mummyseg.io import store
from mummyseg.project.folder import Project

_PEAK_SIGNAL_TO_NOISE = 60
_SLICES_AT_ONCE = 64


class Mirrored:
    def __init__(self, data_set: Path, shape: Shape, air: float = 0) -> None:
        """With a share of `air`, the specimen is a cylinder along z, in noise like that of the set's first class."""
        self.data_set, self.shape = data_set, shape
        self.name = f"{data_set.name}-{'x'.join(map(str, shape))}" + f"-air-{air}" * bool(air)
        y, x = ((np.arange(side) + 0.5) / side - 0.5 for side in shape[1:])
        self._is_air = np.pi * (y[:, None] ** 2 + x**2) > 1 - air if air else None
        self._volume = tifffile.imread(data_set / "volume.tif")
        # Half the typical step between neighbours, which is the order of the scan's own noise.
        self._noise = np.float32(np.median(np.abs(np.diff(self._volume[::4].astype(np.float32)))) / 2)
        if air:
            low, self._air, high = np.quantile(
                self._volume[tifffile.imread(data_set / "train.tif") == 1], (0.16, 0.5, 0.84)
            )
            self._air_noise = (high - low) / 2

    def _tiled(self, volume: np.ndarray, z: int) -> np.ndarray:
        rows, columns = (mirror(np.arange(self.shape[axis]), volume.shape[axis]) for axis in (1, 2))
        return volume[mirror(np.array(z), len(volume))][rows][:, columns]

    def slice(self, z: int) -> np.ndarray:
        noise = np.random.default_rng(z).standard_normal(self.shape[1:], np.float32) * self._noise
        limits = np.iinfo(self._volume.dtype)
        values = self._tiled(self._volume, z) + noise
        if self._is_air is not None:
            values = np.where(self._is_air, self._air + noise * (self._air_noise / self._noise), values)
        return np.rint(values).clip(limits.min, limits.max).astype(self._volume.dtype)

    def volume(self) -> np.ndarray:
        return np.stack(list(self._slices()))

    def _slices(self) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(allocated_cores()) as threads:
            for first in range(0, self.shape[0], _SLICES_AT_ONCE):
                yield from threads.map(self.slice, range(self.shape[0])[first : first + _SLICES_AT_ONCE])

    def project(self, scratch: Path) -> Path:
        project, stack = scratch / self.name, scratch / f"{self.name}.tif"
        if not project.exists():
            self._write_stack(stack, self._slices(), self._volume.dtype)
            mummyseg("ingest", stack, project)
            stack.unlink()
        return project

    def lossy_jpeg2000(self, scratch: Path) -> Path:
        folder = scratch / f"{self.name}-jp2"
        folder.mkdir(exist_ok=True)

        def write(z: int) -> None:
            if not (path := folder / f"slice_{z:05}.jp2").exists():
                options = {"codecformat": "jp2", "reversible": False, "numthreads": 1}
                path.write_bytes(imagecodecs.jpeg2k_encode(self.slice(z), _PEAK_SIGNAL_TO_NOISE, **options))

        with ThreadPoolExecutor(allocated_cores()) as threads:
            list(threads.map(write, range(self.shape[0])))
        return folder

    def labels(self, scratch: Path, count: int) -> Path:
        """`count` evenly spaced slices, model-labelled: the data set has too few training slices of its own."""
        if (path := scratch / f"{self.name}-labels.tif").exists():
            return path
        small, _ = trained(self.data_set, "default", scratch)
        mummyseg("segment", small)
        train, empty = store.open_level(Project(small).segmentation, 0)[:], np.zeros(self.shape[1:], "u1")
        chosen = ((np.arange(count) + 0.5) * self.shape[0] / count).astype(int)

        def pages() -> Iterator[np.ndarray]:
            return (self._tiled(train, z) if z in chosen else empty for z in range(self.shape[0]))

        self._write_stack(path, pages(), train.dtype, compression="zlib")
        return path

    def _write_stack(self, path: Path, pages: Iterable[np.ndarray], dtype: np.dtype, **options: str) -> None:
        tifffile.imwrite(path, pages, shape=self.shape, dtype=dtype, photometric="minisblack", bigtiff=True, **options)


def data_set(name: str, data: Path, scratch: Path) -> Path:
    """A public set's folder, or for `demo`, the demo's generated mummy laid out like one."""
    if name != "demo":
        return data / name
    (folder := scratch / "demo").mkdir(exist_ok=True)
    if not (folder / "train.tif").exists():
        scan, truth = generate_mummy()
        train = np.zeros_like(truth)
        train[10::21] = truth[10::21]
        for stem, volume in (("volume", scan), ("truth", truth), ("train", train)):
            tifffile.imwrite(folder / f"{stem}.tif", volume, photometric="minisblack")
    return folder
