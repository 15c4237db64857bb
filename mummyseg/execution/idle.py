"""Finding out whether a stage has anything to compute, by letting it try."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ..core.errors import MummysegError
from .ledger import Ledger
from .runner import Block, Runner, keys_of


class WorkFound(MummysegError):
    """The stage ends as if it had refused its inputs, and so leaves its records as they were."""


class IdleRunner(Runner):
    """It raises `WorkFound` when it is asked for any work, be it on workers or on threads."""

    @property
    def threads(self) -> NoReturn:
        raise WorkFound

    @property
    def client(self) -> NoReturn:  # type: ignore[override]
        raise WorkFound

    def write_blocks(self, ledger: Ledger, root: Path, phases: Sequence[Sequence[Block]], needs: dict[str, str]) -> int:
        if len(ledger.holding(keys := keys_of(phases), root)) < len(keys):
            raise WorkFound
        return super().write_blocks(ledger, root, phases, needs)
