"""Telling whether a scan is the one that was labelled."""

from collections.abc import Iterable, Sequence

import numpy as np
import xxhash

from ..core.arrays import Array
from ..core.keys import digest
from ..core.planes import is_along_z

_NEAR = 4


def slice_digest(image: Array) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(image).data)


def digest_near(slice_digests: Sequence[str], slices: Iterable[int]) -> str:
    """A model stands for as long as its labelled slices and their neighbours do, so that mending some other
    slice does not renew every block of the result."""
    if not all(map(is_along_z, planes := sorted(slices))):
        return digest(slice_digests)
    return digest([slice_digests[max(z - _NEAR, 0) : z + _NEAR + 1] for z in planes])
