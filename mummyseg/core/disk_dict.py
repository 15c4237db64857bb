"""A dictionary for an entry per block or file, of which there may be millions."""

import pickle
import weakref
from collections.abc import Callable, ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any, TypeVar

from .errors import ResourceError

if TYPE_CHECKING:
    import sqlite3

Value = TypeVar("Value")

_MOST_IN_MEMORY = 2048
# One transaction that is never committed, so nothing is written until the cache of 2 MiB overflows.
_SET_UP = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -2048;
    BEGIN;
    CREATE TABLE entries (name TEXT UNIQUE, value BLOB);
"""
_PUT = "INSERT INTO entries VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"


class DiskDict(MutableMapping[str, Value]):
    """It keeps the order of insertion. While it is iterated, the present entry may be deleted.

    A small one is a plain dictionary. Beyond that, entries move to a private database of SQLite, whose file is in the
    system's temporary folder and goes even after a kill. A project's folder may be read-only, or on a network.
    """

    def __init__(self, items: Iterable[tuple[str, Value]] = ()) -> None:
        self._latest: dict[str, Value] = {}
        self._database: sqlite3.Connection | None = None
        for name, value in items:
            self[name] = value

    def __getitem__(self, name: str) -> Value:
        if name in self._latest:
            return self._latest[name]
        if not (row := self._first("SELECT value FROM entries WHERE name = ?", name)):
            raise KeyError(name)
        value: Value = pickle.loads(row[0])
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._latest or bool(self._first("SELECT 1 FROM entries WHERE name = ?", name))

    def __setitem__(self, name: str, value: Value) -> None:
        self._latest[name] = value
        if len(self._latest) > _MOST_IN_MEMORY:
            self._move_to_disk()

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._latest.pop(name, None)
        self._first("DELETE FROM entries WHERE name = ?", name)

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._items())

    def __len__(self) -> int:
        if not self._database:
            return len(self._latest)
        self._move_to_disk()
        return int(self._first("SELECT count(*) FROM entries")[0])

    def __bool__(self) -> bool:
        return bool(self._latest or self._first("SELECT 1 FROM entries LIMIT 1"))

    def items(self) -> ItemsView[str, Value]:
        return _Items(self)

    def values(self) -> ValuesView[Value]:
        return _Values(self)

    def sorted_items(self) -> Iterator[tuple[str, Value]]:
        """By name, as `sorted` would give them."""
        return self._stored("name") if self._database else iter(sorted(self._latest.items()))

    def copy(self) -> "DiskDict[Value]":
        return DiskDict(self._items())

    def _items(self) -> Iterator[tuple[str, Value]]:
        return self._stored("rowid") if self._database else iter(list(self._latest.items()))

    def _stored(self, order: str) -> Iterator[tuple[str, Value]]:
        rows = _run(self._move_to_disk().execute, f"SELECT name, value FROM entries ORDER BY {order}", ())
        while piece := _run(rows.fetchmany, 100):
            for name, value in piece:
                yield name, pickle.loads(value)

    def _move_to_disk(self) -> "sqlite3.Connection":
        if not self._database:
            import sqlite3  # A small project need not wait for it.

            self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            self._database.executescript(_SET_UP)
        _run(self._database.executemany, _PUT, [(name, pickle.dumps(value)) for name, value in self._latest.items()])
        self._latest.clear()
        return self._database

    def _first(self, query: str, *values: object) -> Any:
        return self._database and _run(self._database.execute, query, values).fetchone()


class _Items(ItemsView[str, Value]):
    """One query, where the inherited view would make one for each entry."""

    _mapping: DiskDict[Value]

    def __iter__(self) -> Iterator[tuple[str, Value]]:
        return self._mapping._items()


class _Values(ValuesView[Value]):
    _mapping: DiskDict[Value]

    def __iter__(self) -> Iterator[Value]:
        return (value for _, value in self._mapping._items())


def _run(call: Callable[..., Value], *arguments: object) -> Value:
    """Even a read may fail for lack of room, since it makes way in the cache."""
    import sqlite3

    try:
        return call(*arguments)
    except sqlite3.OperationalError as error:
        raise ResourceError(
            f"The index of the blocks cannot be kept in the temporary folder: {error}. Make room there, or set TMPDIR "
            "to another folder on a local disk, and run the command again."
        ) from error
