"""Progress on standard error: a bar on a terminal, plain lines when redirected."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10

logger = logging.getLogger(__name__)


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
    task = bar.add_task(name, total=total, completed=done)
    started, last_line, steps = time.monotonic(), -float("inf"), 0

    def advance() -> None:
        nonlocal last_line, steps
        steps += 1
        bar.advance(task)
        now, left = time.monotonic(), total - done - steps
        if not as_bar and left > 0 and now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            logger.info("%s: %d/%d, %s left", name, done + steps, total, _clock((now - started) / steps * left))

    if as_bar:
        bar.start()
    try:
        yield advance
    finally:
        if as_bar:
            bar.stop()
    logger.info("%s: %d/%d in %s", name, done + steps, total, _clock(time.monotonic() - started))


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
