"""Done records: one JSON-lines file per stage, written by the driver alone.

The first line is the plan, then comes a line per finished or failed block, and a last line says that the
stage is whole. A line torn by a kill is ignored.
"""

import contextlib
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..core.errors import MummysegError, UnfinishedError
from ..core.files import replacing
from ..core.keys import digest, file_digest


class Plan(BaseModel):
    total: int
    needs: dict[str, str]
    """The results of earlier stages that this one builds on."""


@dataclass(frozen=True, slots=True)
class Done:
    """Not a pydantic model, which takes nearly four times the memory."""

    block: str
    key: str
    """A digest of everything that the block's content depends on."""
    files: dict[str, tuple[int, str]]
    """Size and checksum, by path within the project."""
    seconds: float
    notes: Any = None

    @classmethod
    def of(cls, block: str, key: str, root: Path, files: Iterable[Path], seconds: float, notes: Any) -> "Done":
        written = {path.relative_to(root).as_posix(): (path.stat().st_size, file_digest(path)) for path in files}
        return cls(block=block, key=key, files=written, seconds=round(seconds, 3), notes=notes)

    @classmethod
    def of_metadata(cls, root: Path, files: Iterable[Path]) -> "Done":
        return cls.of("metadata", "", root, files, 0, None)

    def is_present(self, root: Path, edited: Container[str] = ()) -> bool:
        return all(
            name in edited or ((root / name).is_file() and (root / name).stat().st_size == size)
            for name, (size, _) in self.files.items()
        )

    def without(self, names: Container[str]) -> "Done":
        return replace(self, files={name: file for name, file in self.files.items() if name not in names})

    def is_intact(self, root: Path) -> bool:
        return not self.fault(root)

    def fault(self, root: Path) -> str | None:
        for name, (_, checksum) in self.files.items():
            if not (root / name).is_file():
                return f"{name} is missing"
            if file_digest(root / name) != checksum:
                return f"{name} is cut short or altered"
        return None


class Failed(BaseModel):
    block: str
    error: str


class Whole(BaseModel):
    result: str
    seconds: float
    metadata: Done | None = None


Entry = Done | Failed | Plan | Whole
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


class Ledger:
    def __init__(self, folder: Path, stage: str, earlier: Whole | None = None) -> None:
        self.stage = stage
        self.path = folder / f"{stage}.jsonl"
        self._forget()
        content = self.path.read_bytes() if self.path.exists() else b""
        self._is_torn = content[-1:] not in b"\n"
        for line in content.splitlines():
            with contextlib.suppress(ValidationError):
                self._apply(_ENTRY.validate_json(line))
        self.earlier = earlier or self.whole

    @property
    def result(self) -> str | None:
        """A digest of all that the stage wrote, once it is whole."""
        return self.whole.result if self.whole else None

    def begin(self, plan: Plan, kept: Iterable[Done]) -> None:
        """Start the file afresh, with the records that still hold."""
        entries: list[Entry] = [plan, *kept]
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            file.writelines(_ENTRY.dump_json(entry) + b"\n" for entry in entries)
        self._forget()
        self._is_torn = False
        for entry in entries:
            self._apply(entry)

    @contextlib.contextmanager
    def restored_if_refused(self) -> Iterator[None]:
        """For work that may yet find fault with its inputs, and until then replaces no file."""
        before = self.path.read_bytes() if self.path.exists() else b""
        try:
            yield
        except MummysegError as error:
            if not isinstance(error, UnfinishedError):
                with replacing(self.path) as scratch:
                    scratch.write_bytes(before)
            raise

    def add(self, entry: Entry) -> None:
        with self.path.open("ab") as file:
            file.write(b"\n" * self._is_torn + _ENTRY.dump_json(entry) + b"\n")
        self._is_torn = False
        self._apply(entry)

    def finish(self, started: float, computed: int, metadata: Done | None = None) -> None:
        """`started` is by `time.monotonic`. A run that computed nothing keeps the time of the one that did."""
        result = digest({block: done.files for block, done in self.done.items()})
        seconds = time.monotonic() - started if computed or not self.earlier else self.earlier.seconds
        self.add(Whole(result=result, seconds=round(seconds, 2), metadata=metadata))

    def holding(self, keys: Mapping[str, str], root: Path, edited: Container[str] = ()) -> list[Done]:
        """The records that were made for these keys, and whose files are still there, or are `edited`."""
        made = (done for block, done in self.done.items() if keys.get(block) == done.key)
        return [done for done in made if done.is_present(root, edited)]

    def _forget(self) -> None:
        self.plan: Plan | None = None
        self.done: dict[str, Done] = {}
        self.failed: dict[str, str] = {}
        self.whole: Whole | None = None
        self.finished: list[Done] = []
        """The records as they were when the stage became whole, whatever was found damaged since."""

    def _apply(self, entry: Entry) -> None:
        match entry:
            case Plan():
                self.plan = entry
            case Done():
                self.done[entry.block] = entry
            case Failed():
                self.failed[entry.block] = entry.error
                self.done.pop(entry.block, None)
                self.whole = None
            case Whole():
                self.whole, self.finished = entry, list(self.done.values())
