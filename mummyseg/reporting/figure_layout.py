"""Where a figure's panels lie on its page. All lengths are in pixels, from the top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_GAP, _TITLE, _BAR = 8, 13, 14
"""In points: between panels, above each, and below it."""
_BEST_SHAPE = 0.7
"""A figure's height over its width."""


@dataclass(frozen=True)
class Place:
    top: int
    left: int
    height: int
    width: int

    @property
    def pixels(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


def arranged(aspects: Sequence[float], width: int, tallest: float, point: float, together: int = 1) -> list[Place]:
    """Rows that fill the width, for panels of these widths over heights. So many stay `together` in a row.

    The panels get smaller if their heights would add up to more than `tallest`. `point` is a point in pixels.
    """
    gap = round(_GAP * point)

    def rows_of(count: int) -> list[tuple[Sequence[float], float]]:
        rows = [aspects[first : first + count] for first in range(0, len(aspects), count)]
        heights = [(width - gap * (len(row) - 1)) / sum(row) for row in rows]
        if len(rows[-1]) < count:  # Or a panel that is left over would dwarf the others.
            heights[-1] = min(heights[-1], max(heights[:-1]))
        return list(zip(rows, heights, strict=True))

    def misfit(rows: list[tuple[Sequence[float], float]]) -> float:
        if min(height for _, height in rows) <= 0:
            return math.inf
        is_ragged = len(rows[-1][0]) < len(rows[0][0])
        return abs(math.log(sum(height for _, height in rows) / width / _BEST_SHAPE)) + 0.5 * is_ragged

    rows = min(map(rows_of, range(together, len(aspects) + 1, together)), key=misfit)
    shrink, places, top = min(tallest / sum(height for _, height in rows), 1), [], 0
    for row, height in rows:
        widths = [max(int(shrink * height * aspect), 1) for aspect in row]
        top, left = top + round(_TITLE * point), (width - sum(widths) - gap * (len(row) - 1)) // 2
        for own, aspect in zip(widths, row, strict=True):
            places.append(Place(top, left, max(int(min(own / aspect, shrink * height) + 0.5), 1), own))
            left += own + gap
        top = bottom_of(places, point)
    return places


def bottom_of(places: Sequence[Place], point: float) -> int:
    """Below their scale bars."""
    return max(each.top + each.height for each in places) + round(_BAR * point)
