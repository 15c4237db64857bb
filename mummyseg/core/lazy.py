"""Collections and JSON texts that are too long to hold, and so are made piece by piece."""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")

_ITEMS_IN_A_PIECE = 100


@dataclass(frozen=True)
class Lazy(Collection[Item]):
    """So many items, which `make` gives anew for each pass."""

    count: int
    make: Callable[[], Iterator[Item]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Item]:
        return self.make()

    def __contains__(self, item: object) -> bool:
        return any(each == item for each in self)


def json_pieces(kind: Callable[[list[Any]], object], items: Iterable[Any]) -> Iterator[str]:
    """The text of `json.dumps(kind(items), sort_keys=True)`, where `kind` is `list` or `dict`.

    The items of a dictionary are sorted only within a piece.
    """
    brackets, rest, separator = json.dumps(kind([])), iter(items), ""
    yield brackets[0]
    while piece := list(itertools.islice(rest, _ITEMS_IN_A_PIECE)):
        yield separator + json.dumps(kind(piece), sort_keys=True)[1:-1]
        separator = ", "
    yield brackets[1]
