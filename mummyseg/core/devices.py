"""Where a worker computes, and how large its pieces of work may be there."""

import functools
import importlib.util
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal

from .arrays import Array
from .errors import ArgumentError, ResourceError
from .geometry import Shape

# A GPU needs large pieces to be busy. One piece holds at most this many numbers for each voxel of the tile.
GPU_PIECE_COLUMNS = 16

DeviceName = Literal["cpu", "gpu"]

# Of the card's free memory. The rest covers the gaps in CuPy's pool, and the kernels' code.
_TILE_SHARE, _REGION_SHARE = 0.6, 0.3
_PROBABILITY_COPIES = 8
_GPU_TURN = threading.RLock()
# One thread computes while the next uploads. More would only fill the card's memory.
_ON_THE_CARD = threading.Semaphore(2)
_is_on_the_card = ContextVar("is_on_the_card", default=False)


class Device:
    """The CPU, whose pieces are sized for its caches."""

    name: DeviceName = "cpu"
    tiles: tuple[Shape, ...] = (64, 64, 256), (32, 64, 256), (32, 64, 128), (32, 64, 64)
    """The first that fits is used."""
    halved_part: Shape = (16, 64, 128)
    classifier_bytes = 0
    """For each voxel of a tile."""

    @contextmanager
    def turn(self, *inputs: Array) -> Iterator[list[Array]]:
        """Hold this while computing, and not while reading or writing. It gives the inputs in the device's memory."""
        yield list(inputs)

    def uploaded(self, array: Array) -> Array:
        """During a turn."""
        return array

    def fetched(self, result: Array) -> Array:
        """A turn's result in the host's memory. After the turn, so that the next need not wait for the copy."""
        return result

    def tile_bytes(self) -> float:
        return 2**28

    def region_probabilities(self) -> float:
        return 2**25


class Gpu(Device):
    """The first card that this process sees. A worker's threads take turns on it."""

    name: DeviceName = "gpu"
    tiles = (
        (256, 512, 512),
        (256, 256, 512),
        (256, 256, 256),
        (128, 256, 256),
        (128, 128, 256),
        (128, 128, 128),
        (64, 128, 128),
        (64, 64, 64),
    )
    halved_part = (64, 256, 256)
    # A piece of the columns, and as much for two layers of a network and for indexes.
    classifier_bytes = 4 * 4 * GPU_PIECE_COLUMNS

    @contextmanager
    def turn(self, *inputs: Array) -> Iterator[list[Array]]:
        import cupy

        try:
            with _place_on_the_card():
                with _upload_stream() as stream:
                    on_card = [cupy.asarray(array) for array in inputs]
                    stream.synchronize()
                with _GPU_TURN:
                    try:
                        yield on_card
                    finally:  # Other streams may then read the results, and reuse the inputs' memory.
                        cupy.cuda.Stream.null.synchronize()
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise ResourceError(
                "The GPU ran out of memory. End other programs that use it, or give a smaller --block-size."
            ) from error

    def uploaded(self, array: Array) -> Array:
        import cupy

        on_card: Array = cupy.asarray(array)
        return on_card

    def fetched(self, result: Array) -> Array:
        import cupy
        import cupyx

        # Only a copy into pinned memory overlaps with kernels. CuPy pins what it uploads by itself.
        pinned: Array = cupyx.empty_pinned(result.shape, result.dtype)
        cupy.asarray(result).get(cupy.cuda.Stream(non_blocking=True), out=pinned)
        return pinned

    def tile_bytes(self) -> float:
        return _TILE_SHARE * self._free_bytes()

    def region_probabilities(self) -> float:
        return _REGION_SHARE * self._free_bytes() / (4 * _PROBABILITY_COPIES)

    def release_memory(self) -> None:
        """Give other libraries what CuPy keeps for reuse."""
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()

    def _free_bytes(self) -> int:
        import cupy

        return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


@contextmanager
def _place_on_the_card() -> Iterator[None]:
    """A turn within a turn, as when a network is scored while it trains, has its place already."""
    with nullcontext() if _is_on_the_card.get() else _ON_THE_CARD:
        before = _is_on_the_card.set(True)
        try:
            yield
        finally:
            _is_on_the_card.reset(before)


@functools.cache
def _upload_stream() -> Any:
    """Copies on it overlap with kernels. It is one for all threads, since CuPy reuses memory only within a stream."""
    import cupy

    return cupy.cuda.Stream(non_blocking=True)


CPU, GPU = Device(), Gpu()
DEVICES: dict[DeviceName, Device] = {"cpu": CPU, "gpu": GPU}


def require_gpu_libraries() -> None:
    if not all(map(importlib.util.find_spec, ("cupy", "dask_cuda", "numba_cuda"))):
        raise ResourceError(
            "`--device gpu` needs an NVIDIA GPU and its libraries. In mummyseg's source folder, run `pip install "
            "'.[cuda13]'`, or `'.[cuda12]'` if `nvidia-smi` shows CUDA 12. Or give `--device cpu`."
        )


def gpu_count() -> int:
    """Of the cards that this process may use. None is a fault."""
    require_gpu_libraries()
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ResourceError(
            f"`--device gpu` found no GPU that it can use ({cause}). Check `nvidia-smi`, or give `--device cpu`."
        ) from error


def usable_device(name: DeviceName) -> Device:
    """For work in this process."""
    if name not in DEVICES:
        raise ArgumentError(f"The device is {name}. Give cpu or gpu.")
    if name == "gpu":
        gpu_count()
    return DEVICES[name]
