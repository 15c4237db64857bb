"""What a file declares about itself, and which part of it the user picks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..core.classes import ClassName
from ..core.errors import InputError, MummysegError
from ..core.placement import Placement

if TYPE_CHECKING:
    from .imagej import Calibration

READ_AT_ONCE = 2**29
RAMPS = tuple(np.arange(256, dtype=np.uint8)[::way].repeat(3).tobytes() for way in (1, -1))
"""Palettes from black to white, and back."""


class SeveralSeriesError(InputError):
    """The user must pick one."""


@dataclass(frozen=True)
class Selection:
    """Channels and time points count from 1."""

    series: str | None = None
    channel: int | None = None
    time: int | None = None
    nan: float | None = None
    """What takes the place of NaN and other marks of missing data, instead of a value from the scan."""

    @property
    def key(self) -> str | None:
        """None by default. Projects store keys that hold this text, so it must not change."""
        series = self.series and f"'{self.series}'"
        text = f"Pick(series={series}, channel={self.channel}, time={self.time}, nan={self.nan})"
        return None if self == Selection() else text


class Segment(NamedTuple):
    """Where a file with several layers keeps a class."""

    id: int
    layer: int
    value: int | None
    """None if any but 0 is the class."""


@dataclass(frozen=True)
class Header:
    """Headers are equal if their files can be slices of one volume."""

    pages: int
    size: tuple[int, int]
    dtype: str
    samples: int = 1
    """Colours, which a reader gives together, as a last axis."""
    channels: int = 1
    times: int = 1
    placement: Placement = field(default=Placement(), compare=False)
    classes: tuple[ClassName, ...] = field(default=(), compare=False)
    """Those that the file names."""
    palette: bytes = field(default=b"", compare=False)
    """Red, green and blue of each value."""
    segments: tuple[Segment, ...] = field(default=(), compare=False)
    """If there are any, the samples are their layers and not colours."""
    calibration: "Calibration | None" = field(default=None, compare=False)
    """Turns what the reader gives into values of `dtype`."""
    conversion: str = field(default="", compare=False)
    """How the stored values are changed, other than by rescaling. A project that lacks the change is renewed."""
    is_grey: bool = field(default=False, compare=False)
    """Its colours are all grey, so one stands for them."""
    is_in_project_order: bool = field(default=False, compare=False)
    """Its slices are known to run like those of a project's copy of the scan."""
    declared_pages: int = field(default=0, compare=False)
    """Of the stack that a file of one page says it is, or came from."""
    size_conflict: str = field(default="", compare=False)
    """How the file contradicts itself about the voxel size."""
    companions: str = field(default="", compare=False)
    """Changes with any other files that hold its values."""
    reader_bytes: int = field(default=0, compare=False)
    """What reading takes beyond one slice."""
    is_stream: bool = field(default=False, compare=False)
    """A slice can only be reached through all those before it."""
    layout: Any = field(default=None, compare=False)
    """What else its reader needs to know."""


@dataclass(frozen=True)
class Axes:
    """Of an array. `names` has t, c, z, y, x and, for colours, s; any but y and x may be missing."""

    names: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, path: Path, names: Sequence[str], shape: Sequence[int]) -> Self:
        if len(names) != len(shape) or len(set(names)) < len(names) or not {*"yx"} <= set(names) <= {*"tczyxs"}:
            raise InputError(f"{path} holds an array of shape {tuple(shape)}, not a volume. Export it as z, y, x.")
        return cls("".join(names), tuple(map(int, shape)))

    def __getitem__(self, name: str) -> int:
        return self.shape[self.names.index(name)] if name in self.names else 1

    def header(self, dtype: Any, **others: Any) -> Header:
        name = "uint8" if np.dtype(dtype) == bool else np.dtype(dtype).name
        return Header(self["z"], (self["y"], self["x"]), name, self["s"], self["c"], self["t"], **others)

    def index(self, z: int | slice, pick: Selection) -> tuple[Any, ...]:
        chosen = {"t": (pick.time or 1) - 1, "c": (pick.channel or 1) - 1 if self["c"] > 1 else 0, "z": z}
        return tuple(chosen.get(name, slice(None)) for name in self.names)

    def pages(self, array: Any, pages: range, pick: Selection) -> Iterator[Any]:
        """From an array that is sliced like NumPy's, many at a time, since its chunks may be deep."""
        kept = [name for name in self.names if name not in "tc"]
        order = [kept.index(name) for name in "zyxs" if name in kept]
        step = max(READ_AT_ONCE // (self["y"] * self["x"] * self["s"] * array.dtype.itemsize), 1)
        for start in pages[::step]:
            part = np.asarray(array[self.index(slice(start, min(start + step, pages.stop)), pick)]).transpose(order)
            yield from part if "z" in self.names else [part]

    def bytes_read_at_once(self, dtype: Any) -> int:
        return min(READ_AT_ONCE, math.prod(self.shape) * np.dtype(dtype).itemsize)


def smallest_type(low: float, high: float) -> str:
    """The name of the smallest type that holds the whole numbers from `low` to `high`."""
    kinds = [np.iinfo(name) for name in ("uint8", "uint16", "int16", "uint32", "int32")]
    return next((kind.dtype.name for kind in kinds if kind.min <= low and high <= kind.max), "float64")


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes whenever the content may have: `ctime` catches tools that keep the old `mtime`."""
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def damaged(path: Path, cause: object) -> MummysegError:
    return InputError(f"{path} is damaged ({cause}). Copy or export it again.")


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (MummysegError, PermissionError, MemoryError):
        raise
    except Exception as error:  # A parser fed rubbish may raise anything.
        cause = str(error).strip().rpartition("\n")[2][:200] or type(error).__name__
        raise damaged(path, f"unreadable as {kind}: {cause}") from error


def chosen_series(path: Path, names: Sequence[str], choice: str | None) -> int:
    """The place of the one that `--series` gives by its name or its number."""
    keys = [[name.casefold().strip("/") for name in names], [str(index + 1) for index in range(len(names))]]
    wanted = (choice or "").casefold().strip("/ ")
    if len(names) == 1 and not wanted:
        return 0
    if found := [each.index(wanted) for each in keys if each.count(wanted) == 1]:
        return found[0]
    listing = "; ".join(f"{index + 1}: {name}" for index, name in enumerate(names[:12]))
    fault = f"no series {choice}" if choice else f"{len(names)} series"
    raise SeveralSeriesError(f"{path} holds {fault}. Pick one with --series and its number ({listing}).")
