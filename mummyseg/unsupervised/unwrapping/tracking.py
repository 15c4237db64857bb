"""Following the body's segments from slice to slice. Those that no track reaches are bandage."""

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from ...core.arrays import Array, Bytes
from ...kernels.patch_means import PATCH
from .parts import BANDAGE, BODY, BONE, SEEDED, SUPPORT, VETOED
from .pieces import Pieces
from .squares import grown

HISTORY = 4
# Linen that touches the body in one slice alone overlaps a quarter of the history at most, and so stays below this.
_LEAST_OVERLAP = 0.3
_LEAST_BONE, _LEAST_BONE_SHARE = 4, 0.005
# A piece with no flesh may be a stone amulet.
_ALL_DENSE = 0.8
_SHARE_OF_LARGEST, _SHARE_OF_MUMMY = 0.5, 0.1


def _segments(draft: Bytes) -> Pieces:
    return Pieces((draft >= BODY) & (draft != VETOED))


class _Tracks:
    def __init__(self) -> None:
        self._history = deque[Array](maxlen=HISTORY)

    def advance(self, segments: Pieces, seeds: Array, barred: Array) -> Array:
        """The segments that begin or continue a track."""
        overlaps = sum((segments.count(past) for past in self._history), np.zeros(len(seeds)))
        follows = overlaps > _LEAST_OVERLAP * HISTORY * segments.areas
        joined = (follows | seeds) & ~barred
        if (begun := joined & ~follows).any() or not self._history:
            # A new track's history is its first segment throughout.
            first = segments.mask(begun)
            self._history.extend([past | first for past in self._history] or [first] * HISTORY)
        self._history.append(segments.mask(joined))
        return np.asarray(joined)


def untracked(drafts: Callable[[bool], Iterable[tuple[int, Bytes]]]) -> Array:
    """Rows of slice and segment number. `drafts` gives each slice with its index, and if asked, the last one first."""
    kept, vetoed = dict[int, Array](), dict[int, Array]()
    for backwards in (False, True):
        body, vetoes = _Tracks(), _Tracks()
        for z, draft in drafts(backwards):
            segments = _segments(draft)
            areas, seeded = segments.areas, segments.count(draft == SEEDED) > 0
            bone = segments.count(draft == BONE)
            has_bone = bone >= np.maximum(_LEAST_BONE, _LEAST_BONE_SHARE * areas)
            is_large = areas > max(_SHARE_OF_LARGEST * areas.max(), _SHARE_OF_MUMMY * np.count_nonzero(draft > SUPPORT))
            marked = segments.count(grown(draft == VETOED, 2 * PATCH + 1)) > 0
            # A veto on linen that clings to a limb must not take the limb with it.
            spared = seeded | is_large | (has_bone & (bone < _ALL_DENSE * areas))
            vetoed[z] = vetoes.advance(segments, marked | vetoed.get(z, False), spared)
            kept[z] = body.advance(segments, seeded | has_bone | is_large | kept.get(z, False), vetoed[z])
    rows = [(z, number) for z in sorted(kept) for number in np.flatnonzero(~kept[z])[1:]]
    return np.array(rows, np.int32).reshape(-1, 2)


def finished(draft: Bytes, dropped: Array) -> Bytes:
    """A slice's parts, given the numbers of its untracked segments."""
    parts = np.minimum(draft, BODY)
    parts[draft == VETOED] = BANDAGE
    if len(dropped):
        segments = _segments(draft)
        parts[segments.mask(np.isin(np.arange(len(segments.areas)), dropped))] = BANDAGE
    return parts
