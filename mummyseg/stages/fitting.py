"""Fitting a model's passes, each beside copies that leave out one fold of slices."""

from dataclasses import dataclass, replace

import numpy as np

from ..classifiers.base import Classifier, Learner, Samples, thinned
from ..cluster.progress import progress
from ..cluster.runner import Runner
from ..io.labels import Labels
from ..model.history import KeptSamples
from ..model.model import Model
from ..model.passes import Pass
from ..settings import Settings
from ..training.sampling import balanced, sample_cap
from .labelled import Source, sample_features

_KEPT_SAMPLES = 20_000


@dataclass(frozen=True)
class Fitted:
    model: Model
    folds: dict[int, int]
    """By slice."""
    without_fold: list[Model]
    kept: tuple[KeptSamples, ...] = ()

    @classmethod
    def untrained(cls, model: Model, folds: dict[int, int]) -> "Fitted":
        return cls(model, folds, [model] * len(set(folds.values())))

    def blind_to(self, z: int) -> Model:
        """A second pass must learn from first-pass results as they are on slices without labels."""
        return self.without_fold[self.folds[z]] if self.folds else self.model

    def followed_by(self, untrained: Pass) -> "Fitted":
        model, *without_fold = (
            each.model_copy(update={"passes": (*each.passes, untrained)}) for each in (self.model, *self.without_fold)
        )
        return replace(self, model=model, without_fold=without_fold)

    def fit_last_pass(
        self,
        runner: Runner,
        source: Source,
        labels: Labels,
        settings: Settings,
        learner: Learner,
        earlier: KeptSamples | None,
    ) -> "Fitted":
        cap = sample_cap(settings.samples_per_class, len(self.model.classes), len(self.model.columns()))
        samples = sample_features(runner, source, labels, self.blind_to, cap)
        if earlier:
            samples = Samples.joined([earlier.as_samples(self.model.ids.tolist()), samples])
        kept = _keep(samples, self.model)
        samples = balanced(samples, settings.balance)
        with progress("fit", 1 + len(self.without_fold)) as advance:
            model = _trained(self.model, learner.fit(samples, runner.threads))
            advance()
            without_fold = []
            for fold, each in enumerate(self.without_fold):
                others = ~np.isin(samples.slices, [z for z in self.folds if self.folds[z] == fold])
                without_fold.append(_trained(each, learner.fit(samples[others], runner.threads)))
                advance()
        return Fitted(model, self.folds, without_fold, (*self.kept, kept))


def _trained(model: Model, classifier: Classifier) -> Model:
    return model.model_copy(update={"passes": (*model.passes[:-1], model.passes[-1].trained(classifier))})


def _keep(samples: Samples, model: Model) -> KeptSamples:
    kept = thinned(samples, balanced(samples, 1).weights, _KEPT_SAMPLES)
    return KeptSamples(features=kept.features, ids=model.ids[kept.classes], voxels=kept.weights)
