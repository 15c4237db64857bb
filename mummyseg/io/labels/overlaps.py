"""Making one image of ids from a mask for each class."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np

from ...core.arrays import Array
from ...training.labels import LEFT_OUT

Winner = Literal["first", "last"]
"""Which class gets a voxel that several claim, in the order of their ids."""

_LEAST_KEPT = 0.1


class Overlaps:
    """It counts what each class loses to others, over all the slices that it joins."""

    def __init__(self, winner: Winner | None = None) -> None:
        self._winner, self._claimed, self._kept = winner, Counter[int](), Counter[int]()

    def joined(self, masks: Iterable[tuple[int, Array]]) -> Array:
        """From ids with their (y, x) masks. Voxels in none are 0. Those in several go to the winner, or `LEFT_OUT`."""
        result = lowest = np.zeros((), np.int32)
        present = set[int]()
        for label, inside in masks:
            if not result.ndim:
                result, lowest = np.full(inside.shape, -1, np.int32), np.full(inside.shape, 2**30, np.int32)
            if count := int(np.count_nonzero(inside)):
                np.maximum(result, label, out=result, where=inside)
                np.minimum(lowest, label, out=lowest, where=inside)
                self._claimed[label] += count
                present.add(label)
        is_shared = result > lowest
        np.maximum(result, 0, out=result)
        if self._winner != "last":
            np.copyto(result, lowest if self._winner else LEFT_OUT, where=is_shared)
        self._kept.update({label: int(np.count_nonzero(result == label)) for label in present})
        return result

    def swallowed(self) -> int | None:
        """The id of a class that lies almost wholly within others, unless the user has chosen a winner."""
        lost = (label for label, count in self._claimed.items() if self._kept[label] < _LEAST_KEPT * count)
        return None if self._winner else next(lost, None)
