"""Boxes of voxels, and the grids that cut a volume into them."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Shape = tuple[int, int, int]
Spacing = tuple[float, float, float]

CUBIC: Spacing = (1.0, 1.0, 1.0)


def as_shape(sides: Iterable[float]) -> Shape:
    z, y, x = sides
    return int(z), int(y), int(x)


def describe_shape(shape: Iterable[object]) -> str:
    return "×".join(map(str, shape))


def lies_in(point: Shape, shape: Shape) -> bool:
    return all(0 <= at < side for at, side in zip(point, shape, strict=True))


def level_shape(shape: Shape, level: int) -> Shape:
    return Box.of(shape).coarser(level).stop


def relative_spacing(voxel_size: Spacing | None) -> Spacing:
    """Voxel sides in units of the shortest, which is the unit of every radius and sigma."""
    z, y, x = voxel_size or CUBIC
    shortest = min(z, y, x)
    return round(z / shortest, 4), round(y / shortest, 4), round(x / shortest, 4)


@dataclass(frozen=True, slots=True)
class Box:
    """The voxels from `start` up to, but not including, `stop`. It may reach outside the volume."""

    start: Shape
    stop: Shape

    @classmethod
    def of(cls, shape: Iterable[int]) -> "Box":
        return cls((0, 0, 0), as_shape(shape))

    @property
    def shape(self) -> Shape:
        return as_shape(stop - start for start, stop in self.ranges)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return list(zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(start, stop) for start, stop in self.ranges)

    def __str__(self) -> str:
        return ",".join(f"{start}:{stop}" for start, stop in self.ranges)

    def inside(self, outer: "Box") -> tuple[slice, ...]:
        """Where this box lies in an array that holds `outer`."""
        return tuple(
            slice(start - origin, stop - origin) for (start, stop), origin in zip(self.ranges, outer.start, strict=True)
        )

    def grown(self, halo: Shape) -> "Box":
        return Box(
            as_shape(start - width for start, width in zip(self.start, halo, strict=True)),
            as_shape(stop + width for stop, width in zip(self.stop, halo, strict=True)),
        )

    def moved(self, by: Shape) -> "Box":
        return Box(as_shape(map(operator.add, self.start, by)), as_shape(map(operator.add, self.stop, by)))

    def clipped(self, shape: Shape) -> "Box":
        return Box(as_shape(max(start, 0) for start in self.start), as_shape(map(min, self.stop, shape)))

    def shared_with(self, other: "Box") -> "Box":
        """Empty if they do not overlap."""
        start = as_shape(map(max, self.start, other.start))
        return Box(start, as_shape(map(max, start, map(min, self.stop, other.stop))))

    def joined(self, other: "Box") -> "Box":
        """The smallest box around both."""
        return Box(as_shape(map(min, self.start, other.start)), as_shape(map(max, self.stop, other.stop)))

    def around(self, inner: "Box") -> Iterator["Box"]:
        """Up to six boxes that fill this one together with `inner`."""
        for axis in range(3):
            for start, stop in ((self.start[axis], inner.start[axis]), (inner.stop[axis], self.stop[axis])):
                if start < stop:
                    ranges = [*inner.ranges[:axis], (start, stop), *self.ranges[axis + 1 :]]
                    yield Box(*map(as_shape, zip(*ranges, strict=True)))

    def planes(self, start: int, stop: int) -> "Box":
        """The same rows and columns, on other slices."""
        return Box((start, *self.start[1:]), (stop, *self.stop[1:]))

    def coarser(self, levels: int) -> "Box":
        """The smallest box that covers this one, `levels` further up the pyramid."""
        return Box(
            as_shape(start >> levels for start in self.start),
            as_shape(-(-stop >> levels) for stop in self.stop),
        )

    def finer(self, levels: int) -> "Box":
        return Box(as_shape(start << levels for start in self.start), as_shape(stop << levels for stop in self.stop))

    def cells(self, cell: Shape) -> Iterator[Shape]:
        """Indexes of the cells that this box touches, in a grid that starts at the volume's origin."""
        spans = (range(start // side, -(-stop // side)) for (start, stop), side in zip(self.ranges, cell, strict=True))
        return map(as_shape, itertools.product(*spans))

    def from_grid(self, cell: Shape) -> "Box":
        """With its start moved back onto a grid of such cells, which starts at the volume's origin."""
        return Box(as_shape(at - at % side for at, side in zip(self.start, cell, strict=True)), self.stop)

    def split(self, part: Shape) -> Iterator["Box"]:
        """Parts of the given shape in z, y, x order; the last ones are ragged."""
        spans = (
            [(first, min(first + side, stop)) for first in range(start, stop, side)]
            for (start, stop), side in zip(self.ranges, part, strict=True)
        )
        for z, y, x in itertools.product(*spans):
            yield Box((z[0], y[0], x[0]), (z[1], y[1], x[1]))

    def count(self, part: Shape) -> int:
        """Of the parts that `split` gives."""
        return math.prod(-(-side // most) for side, most in zip(self.shape, part, strict=True))

    def middle(self, largest: Shape) -> "Box":
        """The part at the centre, of at most this shape."""
        margins = [max(side - most, 0) for side, most in zip(self.shape, largest, strict=True)]
        start = as_shape(first + margin // 2 for first, margin in zip(self.start, margins, strict=True))
        return Box(
            start, as_shape(first + min(sides) for first, *sides in zip(start, self.shape, largest, strict=True))
        )

    def split_evenly(self, largest: Shape) -> Iterator["Box"]:
        """As few parts as `split` gives, but with no slivers, on which halos would dominate."""
        return self.split(
            as_shape(math.ceil(side / math.ceil(side / most)) for side, most in zip(self.shape, largest, strict=True))
        )
