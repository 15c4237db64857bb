"""The training loop, with early stopping, and a checkpoint from which it resumes."""

import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array, Floats
from ..core.errors import InputError
from ..core.files import replacing
from .backend import load_keras
from .base import Topology
from .curve import Epoch
from .losses import loss_function
from .protocol import Protocol
from .trained import Forward, flat_weights, forward_of, set_flat_weights

Batches = Callable[[int], Iterator[tuple[Floats, Array]]]
"""An epoch's inputs and classes, which depend on its number alone."""

_WARM_UP_STEPS = 50
_SECONDS_BETWEEN_CHECKPOINTS = 20


class PausedError(Exception):
    """Its time is up. It goes on from its checkpoint when it is started again."""


@dataclass(frozen=True)
class Phase:
    epochs: int
    steps: int
    rate: float
    batches: Batches
    score: Callable[[Forward], tuple[float, float]] | None
    """The held-out loss and mean IoU."""


class Trainer:
    def __init__(
        self, topology: Topology, protocol: Protocol, class_weights: Array, checkpoint: Path, seconds: float = math.inf
    ) -> None:
        self._deadline = time.monotonic() + seconds
        keras = load_keras()
        self._protocol, self._checkpoint, self._model = protocol, checkpoint, topology.built(len(class_weights))
        optimizer = {"adam": keras.optimizers.Adam, "adadelta": keras.optimizers.Adadelta}[protocol.optimizer]()
        self._model.compile(optimizer, loss_function(protocol.loss, class_weights), jit_compile=False)
        optimizer.build(self._model.trainable_variables)
        self._variables, self._forward = [*self._model.variables, *optimizer.variables], forward_of(self._model)
        self.curve, self._best, self._saved = list[Epoch](), flat_weights(self._model), time.monotonic()
        if checkpoint.exists():
            with np.load(checkpoint, allow_pickle=False) as arrays:
                for index, variable in enumerate(self._variables):
                    variable.assign(arrays[f"arr_{index}"])
                self.curve, self._best = [Epoch(**each) for each in json.loads(str(arrays["curve"]))], arrays["best"]

    def run(self, number: int, phase: Phase, advance: Callable[[], None]) -> Floats:
        """The weights after a phase: with a score, those of its best epoch. The next starts from them."""
        while not self._is_over(number, phase):
            done = sum(each.phase == number for each in self.curve)
            if number and not done:
                set_flat_weights(self._model, self._best)
            loss = self._train(phase, done)
            held_out_loss, mean_iou = phase.score(self._forward) if phase.score else (None, None)
            if mean_iou is not None and all(mean_iou > (each.mean_iou or 0) for each in self.curve):
                self._best = flat_weights(self._model)
            self.curve.append(Epoch(phase=number, loss=loss, held_out_loss=held_out_loss, mean_iou=mean_iou))
            is_late = time.monotonic() >= self._deadline
            if is_late or time.monotonic() - self._saved >= _SECONDS_BETWEEN_CHECKPOINTS:
                self._save()
            advance()
            if is_late:
                raise PausedError
        return self._best if phase.score else flat_weights(self._model)

    def _is_over(self, number: int, phase: Phase) -> bool:
        scores = [each.mean_iou or 0 for each in self.curve if each.phase == number]
        has_stalled = phase.score and scores and len(scores) - 1 - np.argmax(scores) >= self._protocol.patience
        return len(scores) >= phase.epochs or bool(has_stalled)

    def _train(self, phase: Phase, epoch: int) -> float:
        losses = []
        for step, batch in enumerate(phase.batches(len(self.curve)), epoch * phase.steps):
            share = step / (phase.epochs * phase.steps)
            factor = (
                min((step + 1) / _WARM_UP_STEPS, (1 + math.cos(math.pi * share)) / 2) if self._protocol.decay else 1
            )
            self._model.optimizer.learning_rate.assign(phase.rate * factor)
            self._model.reset_metrics()
            losses.append(float(self._model.train_on_batch(*batch)))
            if not math.isfinite(losses[-1]):
                raise InputError("The network's training diverged. Lower `learning_rate` under `training`.")
        return round(float(np.mean(losses)), 5)

    def _save(self) -> None:
        curve = json.dumps([dict(each) for each in self.curve])
        with replacing(self._checkpoint) as scratch, scratch.open("wb") as file:
            np.savez(file, *(each.numpy() for each in self._variables), curve=curve, best=self._best)
        self._saved = time.monotonic()
