"""Loading TensorFlow, and choosing its device."""

import functools
import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import ResourceError


def require_tensorflow(purpose: str = "A deep network") -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise ResourceError(
            f"{purpose} needs TensorFlow. In mummyseg's source folder, run `pip install '.[tensorflow]'`."
        )


def limit_threads(count: int) -> None:
    """It must come before TensorFlow first computes."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(count)


@functools.cache
def load_keras() -> Any:
    require_tensorflow()
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ["TF_NUM_INTEROP_THREADS"] = "1"  # With more, the order of a sum can depend on timing.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # CuPy shares the card.
    with _without_standard_error():  # Its libraries greet there before they read their log level.
        import keras

    return keras


@contextmanager
def _without_standard_error() -> Iterator[None]:
    kept = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    load_keras()
    import tensorflow

    if device == "gpu" and not tensorflow.config.list_physical_devices("GPU"):
        raise ResourceError(
            "TensorFlow finds no GPU. Run `pip install 'tensorflow[and-cuda]'`, or give `--device cpu`."
        )
    # With its ten-bit products, a voxel's label could depend on the size of its tile.
    tensorflow.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with tensorflow.device(f"/{device.upper()}:0"):
            yield
    except tensorflow.errors.ResourceExhaustedError as error:
        raise ResourceError(
            f"The network does not fit the {device.upper()}'s memory. Lower its `depth` or `width`, or for training, "
            "`batch_size` or `patch`."
        ) from error
