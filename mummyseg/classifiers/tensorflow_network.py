"""The network of Tanti et al. (2021), trained with TensorFlow."""

import itertools
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from ..core.arrays import Array
from ..networks.backend import limit_threads, load_keras, require_tensorflow
from .base import Classifier, Learner, Samples
from .network import Network, Scaling

_LEAK = 0.2
_HELD_OUT_SHARE = 0.1


class TensorflowNetwork(Learner):
    kind: str = "network"
    layers: tuple[PositiveInt, ...] = Field(default=(256, 64), min_length=1)
    dropout: float = Field(default=0.25, ge=0, lt=1)
    initial_spread: float = Field(default=0.025, gt=0)
    batch_size: int = Field(default=32, ge=1)
    epochs: int = Field(default=50, ge=1)
    patience: int = Field(default=3, ge=1)

    def require_library(self) -> None:
        require_tensorflow("Training the `network` classifier, unlike `perceptron`,")

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        scaling = Scaling.of(samples.features)
        return from_keras(self.keras_model(samples, scaling, threads), scaling)

    def keras_model(self, samples: Samples, scaling: Scaling, threads: int) -> Any:
        limit_threads(threads)
        keras = load_keras()
        keras.utils.set_random_seed(0)  # For the order of the batches.
        seeds = itertools.count()

        def dense(units: int) -> Any:
            start = keras.initializers.RandomNormal(0, self.initial_spread, next(seeds))
            return keras.layers.Dense(units, kernel_initializer=start)

        model = keras.Sequential([keras.Input(samples.features.shape[1:])])
        for units in self.layers:
            dropout = keras.layers.Dropout(self.dropout, seed=next(seeds))
            for layer in (dense(units), keras.layers.LeakyReLU(_LEAK), dropout):
                model.add(layer)
        model.add(dense(samples.class_count))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.001), loss, weighted_metrics=["accuracy"], steps_per_execution=64)
        held_out = _held_out(samples)
        training, validation = samples[~held_out], samples[held_out]
        model.fit(
            scaling(training.features),
            training.classes,
            sample_weight=training.weights,
            validation_data=(scaling(validation.features), validation.classes, validation.weights),
            batch_size=self.batch_size,
            validation_batch_size=1024,
            epochs=self.epochs,
            callbacks=[keras.callbacks.EarlyStopping("val_accuracy", 0, self.patience, restore_best_weights=True)],
            verbose=0,
        )
        return model


def _held_out(samples: Samples) -> Array:
    """The last tenth of each class. Samples are in scan order, so these are not neighbours of the rest."""
    held_out = np.zeros(len(samples.classes), bool)
    for index in range(samples.class_count):
        members = np.flatnonzero(samples.classes == index)
        held_out[members[max(1, int(len(members) * (1 - _HELD_OUT_SHARE))) :]] = True
    return held_out


def from_keras(model: Any, scaling: Scaling) -> Network:
    arrays = model.get_weights()
    return Network.of(scaling, arrays[::2], arrays[1::2], _LEAK)
