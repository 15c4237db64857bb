"""Threads that keep a prediction of the view ready, and train when the brush rests. They know nothing of Qt."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import MummysegError
from ..core.geometry import Box, Shape, level_shape
from ..live.live_model import LiveModel
from ..live.regions import box_of
from .stored_layers import LazyVolume

_SECONDS_OF_REST, _SECONDS_BETWEEN_LOOKS = 1.0, 0.25

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """The part of a slice that is shown."""

    axis: int
    index: int
    """Of the slice, on level 0."""
    level: int
    box: Box
    """On that level."""


@dataclass(frozen=True, eq=False)
class Picture:
    view: View
    step: int
    """Of the strokes."""
    labels: Array
    uncertainty: Array


class Follower:
    def __init__(self, live: LiveModel) -> None:
        self.picture: Picture | None = None
        self.state = ""
        """What it is doing, or why it cannot predict."""
        self._live = live
        self._asked: tuple[View | None, int] = None, 0
        self._asked_at, self._is_due, self._is_closed = 0.0, threading.Event(), threading.Event()
        self._threads = [
            threading.Thread(target=each, daemon=True) for each in (self._keep_predicting, self._keep_settling)
        ]
        for thread in self._threads:
            thread.start()

    def ask(self, view: View | None, step: int) -> None:
        """It takes the place of whatever was asked before."""
        if (view, step) != self._asked:
            self._asked, self._asked_at = (view, step), time.monotonic()
            self._is_due.set()

    def close(self) -> None:
        self._is_closed.set()
        self.ask(None, -1)

    def _keep_predicting(self) -> None:
        while self._is_due.wait() and not self._is_closed.is_set():
            self._is_due.clear()
            view, step = self._asked
            if view:
                self._guarded(partial(self._predict, view, step))

    def _predict(self, view: View, step: int) -> None:
        """A new stroke does not stop it, or nothing would show while the brush moves."""
        is_whole = True

        def is_wanted() -> bool:
            nonlocal is_whole
            is_whole &= self._asked[0] == view
            return is_whole

        self.state = "Predicting…" if self._live.has_model(view.level) else "Learning…"
        found = self._live.predict(view.box, view.level, True, is_wanted)
        self.state = ""
        if is_whole:
            self.picture = Picture(view, step, *found)
            self._live.prefetch(view.box, view.level, lambda: not self._is_due.is_set())

    def _keep_settling(self) -> None:
        while not self._is_closed.wait(_SECONDS_BETWEEN_LOOKS):
            if (view := self._asked[0]) and time.monotonic() - self._asked_at > _SECONDS_OF_REST:
                self._guarded(partial(self._settle, view.level))

    def _settle(self, level: int) -> None:
        if self._live.has_model(level) and not self._live.is_settled(level):
            self.state = "Refining…"
            self._live.settle(level)
            self._is_due.set()

    def _guarded(self, work: Callable[[], None]) -> None:
        """A fault must not end the thread, since the next stroke may mend it."""
        try:
            work()
        except MummysegError as error:
            self.picture, self.state = None, error.message
        except Exception as error:
            logger.exception("The live prediction failed.")
            self.picture, self.state = None, f"The live prediction failed: {error}"
            self._is_closed.wait(_SECONDS_OF_REST)


class PictureLevel(LazyVolume):
    """One pyramid level of a layer that shows the latest picture, and so never waits for one."""

    def __init__(self, shape: Shape, level: int, dtype: Any, shown: Callable[[], tuple[View, Array] | None]) -> None:
        super().__init__(level_shape(shape, level), dtype)
        self._level, self._shown = level, shown

    def __getitem__(self, where: Any) -> Array:
        box, shape = box_of(where, self.shape)
        values = np.zeros(box.shape, self.dtype)
        if (shown := self._shown()) and box.shape[shown[0].axis] == 1:
            view, picture = shown
            places = [
                (np.arange(*span) << self._level >> view.level) - start
                for span, start in zip(box.ranges, view.box.start, strict=True)
            ]
            places[view.axis] = np.zeros(1, int)
            inside = [
                np.flatnonzero((each >= 0) & (each < side)) for each, side in zip(places, picture.shape, strict=True)
            ]
            for axis in range(3):
                picture = picture.take(places[axis][inside[axis]], axis)
            if picture.size:
                values[tuple(slice(each[0], each[-1] + 1) for each in inside)] = picture
        return values.reshape(shape)
