"""Progress on standard error: a bar on a terminal, plain lines when redirected."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10
_LONGEST_SECONDS = 999 * 86_400

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    name: str
    total: int
    done: int
    steps: int = 0
    """Of those done, the ones that this run did, in `seconds`."""
    seconds: float = 0

    def __str__(self) -> str:
        count = f"{self.name}: {self.done}/{self.total}"
        if self.done >= self.total or not self.steps:
            return f"{count} in {_clock(self.seconds)}" if self.seconds else count
        pace = max(self.seconds, 1e-3) / self.steps
        return f"{count}, {60 / pace:,.1f} a minute, {_clock(pace * (self.total - self.done))} left"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(min(max(0, seconds), _LONGEST_SECONDS)))


@dataclass(frozen=True)
class FailedBlock:
    name: str
    cause: str


Watcher = Callable[[Progress | FailedBlock], None]
_watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda _: None)


def tell_watcher(news: Progress | FailedBlock) -> None:
    _watcher.get()(news)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress(name: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Give a function to call after each step. Shown when the `mummyseg` logger takes INFO."""
    console = Console(stderr=True)
    as_bar = console.is_terminal and logger.isEnabledFor(logging.INFO)
    bar = bars.Progress(
        bars.TextColumn("{task.description:<14}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
        speed_estimate_period=3600,
        disable=not as_bar,
    )
    task, state = bar.add_task(name, total=total, completed=done), Progress(name, total, done)
    started = last_line = time.monotonic()

    def advance() -> None:
        nonlocal last_line, state
        now = time.monotonic()
        state = replace(state, done=state.done + 1, steps=state.steps + 1, seconds=now - started)
        bar.advance(task)
        tell_watcher(state)
        if not as_bar and state.done < total and now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            logger.info("%s", state)

    tell_watcher(state)
    if as_bar:
        bar.start()
    try:
        yield advance
    finally:
        if as_bar:
            bar.stop()
    logger.info("%s", replace(state, steps=0))
