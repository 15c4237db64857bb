"""A shard's file, by Zarr's `sharding_indexed` codec: its compressed chunks, then their index and its checksum.

Zarr's own writer spends longer on each chunk than the compression does, and holds Python's lock meanwhile. That of
zarrs leaves half a file if it is killed.
"""

from typing import Any, BinaryIO

import google_crc32c
import numpy as np
from numcodecs import Zstd

from ..core.arrays import Array
from ..core.geometry import Box, Shape

# Unlike the crc32c codec's, this checksum is also tested when only part of a chunk is read.
COMPRESSION: dict[str, Any] = {"level": 1, "checksum": True}
_ABSENT = 2**64 - 1


def write_shard(file: BinaryIO, values: Array, shard: Shape, chunk: Shape, blank: Array) -> None:
    """`values` start at the shard's corner. `blank` is one value of the stored type, which pads the last chunks."""
    index = np.full((*np.floor_divide(shard, chunk), 2), _ABSENT, "<u8")
    whole, codec, buffer = Box.of(values.shape), Zstd(**COMPRESSION), np.empty(chunk, blank.dtype.newbyteorder("<"))
    for cell, part in zip(whole.cells(chunk), whole.split(chunk), strict=True):
        if part.shape != chunk:
            buffer[...] = blank
        buffer[part.inside(part)] = values[part.slices]
        index[cell] = file.tell(), file.write(codec.encode(buffer))
    file.write(listing := index.tobytes())
    file.write(google_crc32c.value(listing).to_bytes(4, "little"))
