"""Finding copies of slices in the scan by their content, also where one of the two is lossy."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import InputError, MummysegError
from ..core.geometry import Box
from ..imaging.filters import correlate, trimmed
from ..io import store
from ..io.stack import Pages
from ..model.scan_digests import slice_digest
from .scan import StoredScan

_WINDOW = (1, 256, 256)
_FINE, _WIDE = 3, 9
# In correlation of fine detail, which another specimen or a mirror image does not share.
_LEAST_MATCH = 0.6
# The best slice's misfit must be this much smaller than the runner-up's.
_CLEAR = 0.7
_SAME = 1e-6


def locate(scan: StoredScan, copies: Sequence[Pages]) -> list[int]:
    """Exact copies are known by their digests. For the others, a window of detail is compared on every slice."""
    found, searches = {}, dict[Box, dict[int, Floats]]()
    for index, pages in enumerate(copies):
        (image,) = pages.read()
        image = image[..., 0] if image.ndim > 2 else image
        key = slice_digest(image)
        if same := [z for z, each in enumerate(scan.slice_digests) if each == key]:
            if len(same) > 1:
                raise _several(pages, *same[:2])
            found[index] = same[0]
        else:
            window = _window(image[None], list(searches))
            searches.setdefault(window, {})[index] = _detail(image[None][window.slices])[0]
    for window, wanted in searches.items():
        misfits, steps = _compare(scan, window, np.array(list(wanted.values())))
        found |= {index: _best(copies[index], row, steps) for index, row in zip(wanted, misfits, strict=True)}
    return [found[index] for index in range(len(copies))]


def _window(image: Array, searched: Sequence[Box]) -> Box:
    """Where the image varies much; if possible, where the scan is read anyway."""
    spreads = {box: float(image[box.slices].std()) for box in Box.of(image.shape).split_evenly(_WINDOW)}
    best = max(spreads, key=spreads.__getitem__)
    return next((box for box in searched if 2 * spreads[box] >= spreads[best]), best)


def _detail(slices: Array) -> Floats:
    """A band of each slice between noise and shape, as a unit vector."""
    padded = np.pad(slices.astype(np.float32), ((0, 0), *[(_WIDE // 2,) * 2] * 2), "symmetric")
    fine, wide = (
        correlate(
            trimmed(padded, (0, *[(_WIDE - side) // 2] * 2)), [np.full(n, 1 / n, np.float32) for n in (1, side, side)]
        )
        for side in (_FINE, _WIDE)
    )
    band = (fine - wide).reshape(len(slices), -1)
    return np.asarray(band / np.maximum(np.linalg.norm(band, axis=1, keepdims=True), 1e-30), np.float32)


def _compare(scan: StoredScan, window: Box, wanted: Floats) -> tuple[Array, Array]:
    """Misfits, as 1 - correlation: by (image, z), and of each slice of the scan with its closer neighbour."""
    level = store.open_level(scan.project.volume, 0)
    misfits, steps, last = [], [], np.empty((0, wanted.shape[1]), np.float32)
    for slab in window.planes(0, level.shape[0]).split((level.shard[0], *_WINDOW[1:])):
        details = _detail(level[slab.slices])
        chain, last = np.vstack([last, details]), details[-1:]
        misfits.append(1 - wanted @ details.T)
        steps.append(1 - np.sum(chain[1:] * chain[:-1], axis=1))
    around = np.concatenate([[2], *steps, [2]])
    return np.hstack(misfits), np.minimum(around[1:], around[:-1])


def _best(pages: Pages, misfits: Array, steps: Array) -> int:
    best, *others = np.argsort(misfits, kind="stable")[:2].tolist()
    is_unclear = bool(others) and misfits[best] + _SAME > _CLEAR * misfits[others[0]]
    if misfits[best] <= 1 - _LEAST_MATCH and is_unclear:
        raise _several(pages, best, others[0])
    # A slice that the scan lacks may have no rival, but it differs as much as neighbours do.
    if misfits[best] > min(1 - _LEAST_MATCH, _CLEAR * steps[best] + _SAME):
        raise InputError(f"{pages.path} matches no slice of the scan. Use unchanged copies of this scan's slices.")
    return int(best)


def _several(pages: Pages, *slices: int) -> MummysegError:
    one, other = sorted(slices)
    return InputError(
        f"{pages.path} matches several slices of the scan, such as {one + 1} and {other + 1}. Label another slice, or "
        "remove the subvolume folder and number the masks like the scan's slices."
    )
