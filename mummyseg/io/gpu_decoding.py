"""Decoding JPEG 2000 slices on a GPU, with NVIDIA's nvImageCodec."""

import importlib.util
import threading
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import ResourceError
from .header import Header
from .readers import jpeg2000

_LOSSY_ROUNDING = 1
"""By so many grey values, two decoders may differ on a lossy file."""

_own = threading.local()


def can_decode(header: Header) -> bool:
    """Whether the library is installed, and takes JPEG 2000 slices like these."""
    is_installed = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nvimgcodec")
    return bool(is_installed) and header.samples == 1 and header.dtype in ("uint8", "uint16")


def decode(path: Path) -> Array:
    """(y, x). Each thread has a decoder, so that the card works on several slices at once."""
    from nvidia import nvimgcodec

    is_first = not hasattr(_own, "decoder")
    decoder = nvimgcodec.Decoder(max_num_cpu_threads=1) if is_first else _own.decoder
    as_stored = nvimgcodec.DecodeParams(
        apply_exif_orientation=False, color_spec=nvimgcodec.ColorSpec.UNCHANGED, allow_any_depth=True
    )
    if (decoded := decoder.decode(path.read_bytes(), params=as_stored)) is None:
        return jpeg2000.decode(path)  # It takes more kinds, and can say what is wrong with a file.
    image = np.array(decoded.cpu())[..., 0]
    if is_first and not are_alike(image, jpeg2000.decode(path)):
        raise ResourceError(
            f"nvImageCodec gives other grey values for {path} than the CPU. Run `ingest` with `--device cpu` first."
        )
    _own.decoder = decoder
    return image


def are_alike(image: Array, other: Array) -> bool:
    return image.shape == other.shape and np.allclose(image, other, rtol=0, atol=_LOSSY_ROUNDING)
