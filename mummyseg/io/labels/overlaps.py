"""Making one image of ids from a mask for each class."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ...core.arrays import Array
from ...training.labels import LEFT_OUT

_LEAST_KEPT = 0.1


class Overlaps:
    """It counts what each class loses to others, over all the slices that it joins."""

    def __init__(self) -> None:
        self._claimed, self._kept = Counter[int](), Counter[int]()

    def joined(self, masks: Iterable[tuple[int, Array]]) -> Array:
        """From ids with their (y, x) masks. Voxels in no mask are 0, and those in several `LEFT_OUT`."""
        result, claims, labels = np.zeros((), np.int32), np.zeros((), np.uint8), set()
        for label, inside in masks:
            result, claims = np.where(inside, np.int32(label), result), claims + inside
            self._claimed[label] += int(np.count_nonzero(inside))
            labels.add(label)
        result = np.where(claims > 1, np.int32(LEFT_OUT), result)
        self._kept.update({label: int(np.count_nonzero(result == label)) for label in labels})
        return result

    def swallowed(self) -> int | None:
        """The id of a class that lies almost wholly within others."""
        return next((label for label, count in self._claimed.items() if self._kept[label] < _LEAST_KEPT * count), None)
