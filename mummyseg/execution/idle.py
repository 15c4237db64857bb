"""Finding out whether a stage has anything to compute, by letting it try."""

from typing import NoReturn

from ..core.errors import MummysegError
from .runner import Runner


class WorkFound(MummysegError):
    """The stage ends as if it had refused its inputs, and can be started again."""


class IdleRunner(Runner):
    """It raises `WorkFound` when it is asked for any work, be it on workers or on threads."""

    @property
    def threads(self) -> NoReturn:
        raise WorkFound

    @property
    def client(self) -> NoReturn:
        raise WorkFound
