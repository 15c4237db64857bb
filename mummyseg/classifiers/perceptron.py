"""A small ReLU network, by scikit-learn: quick to train, and needs no TensorFlow."""

import numpy as np
from pydantic import Field, PositiveInt

from .base import Classifier, Learner, Samples
from .network import Network, Scaling

_STAGES = 10


class Perceptron(Learner):
    kind: str = "perceptron"
    layers: tuple[PositiveInt, ...] = Field(default=(64, 32), min_length=1)
    batches: int = Field(default=4000, ge=_STAGES)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=0.01, gt=0)
    penalty: float = Field(default=0.01, ge=0)

    def fit(self, samples: Samples, threads: int = 1) -> Classifier:
        """On one thread, since more only slow down batches this small."""
        return super().fit(samples)

    def _fit(self, samples: Samples, threads: int) -> Classifier:
        from sklearn.neural_network import MLPClassifier

        rng = np.random.default_rng(0)
        chances = samples.weights / samples.weights.sum(dtype=np.float64)

        def draw(count: int) -> np.ndarray:
            return rng.choice(len(chances), count, p=chances / chances.sum(dtype=np.float64))

        scaling = Scaling.of(samples.features[draw(20_000)], squash=0.5)
        network = MLPClassifier(
            self.layers, alpha=self.penalty, batch_size=self.batch_size, shuffle=False, random_state=0
        )
        for stage in range(_STAGES):
            network.learning_rate_init = self.learning_rate * (1 - stage / _STAGES) ** 2
            vars(network).pop("_optimizer", None)  # Adam takes its rate only when it is made.
            drawn = draw(self.batches // _STAGES * self.batch_size)
            network.partial_fit(
                scaling(samples.features[drawn]),
                samples.classes[drawn],
                classes=np.arange(samples.class_count),
            )
        return Network.of(scaling, network.coefs_, network.intercepts_)
