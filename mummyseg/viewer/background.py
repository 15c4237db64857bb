"""Threads that work beside the window."""

import threading
from collections.abc import Callable


class Background:
    """It repeats a step until it is closed or the program ends. It is no daemon: those die in the middle of a step."""

    def __init__(self, step: Callable[[bool], object], seconds: float) -> None:
        """The `step` comes every so many `seconds`, or at once when woken. It is told which."""
        self._step, self._seconds, self._is_closed = step, seconds, False
        self.woken = threading.Event()
        threading.Thread(target=self._repeat).start()

    @property
    def goes_on(self) -> bool:
        return not self._is_closed and threading.main_thread().is_alive()

    def close(self) -> None:
        self._is_closed = True

    def _repeat(self) -> None:
        while self.goes_on:
            if is_woken := self.woken.wait(self._seconds):
                self.woken.clear()
            self._step(is_woken)
