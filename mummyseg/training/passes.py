"""Fitting a model's passes, each beside copies that leave out one fold of slices."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..classifiers.base import Classifier, Learner, Samples, thinned
from ..core.arrays import Array
from ..core.devices import GPU
from ..core.progress import progress
from ..core.workers import Workers, job_threads
from ..model.history import KeptSamples
from ..model.model import Model
from ..model.passes import Pass
from ..settings.presets import Settings
from .calibration import Predictions, class_shifts, usual_shifts
from .coverage import whole_slices
from .labels import Labels
from .patches import ScanReader, sample_features
from .sampling import balanced, sample_cap

_KEPT_SAMPLES = 20_000
_EARLIER_SPECIMENS = -1
"""The slice of samples that an updated model brings along."""


@dataclass(frozen=True)
class FoldModels:
    model: Model
    folds: dict[int, int]
    """By slice, for those that are wholly labelled."""
    without_fold: list[Model]
    kept: tuple[KeptSamples, ...] = ()

    @classmethod
    def untrained(cls, model: Model, folds: dict[int, int]) -> "FoldModels":
        return cls(model, folds, [model] * len(set(folds.values())))

    def blind_to(self, z: int) -> Model:
        """A second pass must learn from first-pass results as they are on slices without labels."""
        return self.without_fold[self.folds[z]] if z in self.folds else self.model

    def followed_by(self, untrained: Pass) -> "FoldModels":
        model, *without_fold = (
            each.model_copy(update={"passes": (*each.passes, untrained)}) for each in (self.model, *self.without_fold)
        )
        return replace(self, model=model, without_fold=without_fold)

    def fit_last_pass(
        self,
        workers: Workers,
        source: ScanReader,
        labels: Labels,
        settings: Settings,
        learner: Learner,
        earlier: KeptSamples | None,
        scratch: Path,
        is_final: bool,
    ) -> "FoldModels":
        """The final pass decides the labels, so its volumes are calibrated."""
        cap = sample_cap(settings.samples_per_class, len(self.model.classes), len(self.model.columns()))
        samples = sample_features(workers, source, labels, self.blind_to, cap)
        if earlier:
            samples = Samples.joined([earlier.as_samples(self.model.ids.tolist()), samples])
        kept, weighed = _keep(samples, self.model), balanced(samples, settings.balance)
        left_out = [[], *([z for z in self.folds if self.folds[z] == fold] for fold in range(len(self.without_fold)))]
        if workers.device.name == "gpu" and (gpu_learner := learner.on_gpu()):
            classifiers = _fit_on_gpus(workers, gpu_learner, weighed, left_out, scratch)
        else:
            classifiers = _fit_here(learner, weighed, left_out, workers.threads)
        if is_final and (whole := whole_slices(labels)):
            shifts = _shifts(classifiers, samples, [*whole, _EARLIER_SPECIMENS], left_out, settings.balance)
            classifiers = [each.shifted(shifts) for each in classifiers]
        model, *without_fold = map(_trained, (self.model, *self.without_fold), classifiers)
        return FoldModels(model, self.folds, without_fold, (*self.kept, kept))


def _shifts(
    classifiers: list[Classifier], samples: Samples, whole: list[int], left_out: list[list[int]], balance: float
) -> Array:
    """The first classifier has seen all samples. Each other lacks the slices that are `left_out` for it."""
    usual = usual_shifts(np.bincount(samples.classes, samples.weights, samples.class_count), balance)
    if len(classifiers) == 1:
        return usual

    def predictions(classifier: Classifier, slices: list[int]) -> Predictions:
        part = samples[np.isin(samples.slices, slices)]
        return Predictions(classifier.predict(part.features), part.classes, part.weights)

    held_out = Predictions.joined(list(map(predictions, classifiers[1:], left_out[1:])))
    return class_shifts(predictions(classifiers[0], whole), held_out, usual)


def _fit_here(learner: Learner, samples: Samples, left_out: list[list[int]], threads: int) -> list[Classifier]:
    classifiers = []
    with progress("fit", len(left_out)) as advance:
        for slices in left_out:
            classifiers.append(learner.fit(samples.without(slices), threads))
            advance()
    return classifiers


def _fit_on_gpus(
    workers: Workers, learner: Learner, samples: Samples, left_out: list[list[int]], scratch: Path
) -> list[Classifier]:
    """The driver may have no GPU. The samples are too many to send, so they go by a file."""
    try:
        np.savez(scratch, allow_pickle=False, **vars(samples))
        return workers.gather("fit", [partial(_fit_on_gpu, learner, scratch, slices) for slices in left_out])
    finally:
        scratch.unlink(missing_ok=True)


def _fit_on_gpu(learner: Learner, path: Path, left_out: list[int]) -> Classifier:
    with GPU.turn(), np.load(path, allow_pickle=False) as arrays:
        GPU.release_memory()
        samples = Samples(**{**arrays, "class_count": int(arrays["class_count"])})
        return learner.fit(samples.without(left_out), job_threads.get())


def _trained(model: Model, classifier: Classifier) -> Model:
    return model.model_copy(update={"passes": (*model.passes[:-1], model.passes[-1].trained(classifier))})


def _keep(samples: Samples, model: Model) -> KeptSamples:
    kept = thinned(samples, balanced(samples, 1).weights, _KEPT_SAMPLES)
    return KeptSamples(features=kept.features, ids=model.ids[kept.classes], voxels=kept.weights)
