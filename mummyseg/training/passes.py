"""Fitting a model's passes, each beside copies that leave out one fold of the labels."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..classifiers.base import Classifier, Learner, Samples, thinned
from ..core.arrays import Array, Indexes
from ..core.devices import GPU
from ..core.workers import Threads, Workers, job_threads
from ..features.bank import FeatureBank
from ..model.history import KeptSamples
from ..model.model import Model
from ..model.passes import Pass
from ..settings.presets import Settings
from .calibration import stroke_shifts, usual_shifts
from .copies import Copies
from .coverage import whole_slices
from .folds import Bands, BlindPass, distances_from
from .labels import Labels
from .patches import ScanReader, sample_features
from .sampling import balanced, sample_cap
from .windows import survey_scan

_KEPT_SAMPLES = 20_000


@dataclass(frozen=True)
class FittedPasses:
    model: Model
    blind: Model
    """The same as it does where it has no labels, which a second pass must learn from."""
    bands: Bands | None = None
    kept: tuple[KeptSamples, ...] = ()

    def followed_by(self, untrained: Pass) -> "FittedPasses":
        model, blind = (
            each.model_copy(update={"passes": (*each.passes, untrained)}) for each in (self.model, self.blind)
        )
        return replace(self, model=model, blind=blind)


@dataclass(frozen=True)
class PassFitter:
    workers: Workers
    source: ScanReader
    labels: Labels
    settings: Settings
    scratch: Path

    def fit_last(
        self, so_far: FittedPasses, learner: Learner, earlier: KeptSamples | None, is_final: bool
    ) -> FittedPasses:
        """`earlier` are from other specimens. The final pass decides the labels, so its volumes are calibrated."""
        model, whole, balance = so_far.model, whole_slices(self.labels), self.settings.balance
        last, column_count = model.passes[-1], len(model.columns())
        cap = sample_cap(self.settings.samples_per_class, len(model.classes), column_count)
        own = sample_features(self.workers, self.source, self.labels, so_far.blind, cap)
        samples = Samples.joined([own, earlier.as_samples(model.ids.tolist())]) if earlier else own
        scales = FeatureBank(last.features, model.spacing).column_scales
        learner = learner.suited_to(scales + scales[-1:] * (column_count - len(scales)), strokes=not whole)
        (classifier,) = self._fit(learner, balanced(samples, balance), [[]], self.workers.threads)
        model, shifts = model.with_last_pass(classifier=classifier), usual_shifts(samples.class_sizes, balance)
        bands, kept = so_far.bands, (*so_far.kept, _keep(samples, model))
        needs_bands = not bands and self.settings.folds > 1
        if needs_bands or not whole:
            probabilities, positions = survey_scan(self.workers, self.source, model, self.labels.shape)
            if needs_bands:
                bands = self._bands(own, whole, positions, 1 - probabilities.max(axis=1), model)
            if not whole and not earlier:
                in_scan = np.bincount(probabilities.argmax(axis=1), minlength=own.class_count)
                shifts = stroke_shifts(own, in_scan, balance)
        if not bands:
            model = model.with_last_pass(classifier=classifier.shifted(shifts))
            return FittedPasses(model, model, kept=kept)
        assert own.positions is not None
        is_whole, own = np.isin(own.slices, whole), replace(own, slices=bands.fold_at(own.positions))
        bands = bands.knowing(own)
        samples = replace(samples, slices=np.concatenate([own.slices, samples.slices[len(own.slices) :]]))
        without_fold = self._fit(learner, balanced(samples, balance), [[fold] for fold in range(bands.count)], 1)
        passes = [last.model_copy(update={"classifier": each}) for each in (classifier, *without_fold)]
        copies = Copies.of(passes, own, is_whole, bands, balance).with_members_weighed()
        if is_final and self.settings.nearness and not earlier:
            copies = copies.with_nearness(self.labels.shape, model.spacing)
        final, *others = (copies.calibrated(shifts) if is_final else copies).passes
        blind = BlindPass(**dict(last), bands=bands, copies=tuple(others), class_count=own.class_count)
        return FittedPasses(_ending_in(model, final), _ending_in(so_far.blind, blind), bands, kept)

    def _bands(self, own: Samples, whole: list[int], positions: Indexes, doubt: Array, model: Model) -> Bands:
        """Their width suits the doubtful voxels, which make the errors. How far the air lies does not matter."""
        assert own.positions is not None
        planes = whole or list(self.labels.slices)
        distance = float(np.average(distances_from(planes, positions, model.spacing), weights=doubt + 1e-6))
        return Bands.across(self.settings.folds, own.positions, planes, distance, model.spacing)

    def _fit(self, learner: Learner, samples: Samples, left_out: list[list[int]], threads: int) -> list[Classifier]:
        if self.workers.device.name == "gpu" and (gpu_learner := learner.on_gpu()):
            return _fit_on_gpus(self.workers, gpu_learner, samples, left_out, self.scratch)
        jobs = [partial(_fit_without, learner, samples, folds, threads) for folds in left_out]
        with threadpool_limits(1):  # The limit is the process's, so the jobs must not lift it for each other.
            return Threads(min(self.workers.threads, len(jobs))).gather("fit", jobs)


def _fit_without(learner: Learner, samples: Samples, left_out: list[int], threads: int) -> Classifier:
    return learner.fit(samples.without(left_out), threads)


def _fit_on_gpus(
    workers: Workers, learner: Learner, samples: Samples, left_out: list[list[int]], scratch: Path
) -> list[Classifier]:
    """The driver may have no GPU. The samples are too many to send, so they go by a file."""
    try:
        np.savez(scratch, allow_pickle=False, class_count=samples.class_count, **samples.arrays)
        return workers.gather("fit", [partial(_fit_on_gpu, learner, scratch, folds) for folds in left_out])
    finally:
        scratch.unlink(missing_ok=True)


def _fit_on_gpu(learner: Learner, path: Path, left_out: list[int]) -> Classifier:
    with GPU.turn(), np.load(path, allow_pickle=False) as arrays:
        GPU.release_memory()
        samples = Samples(**{**arrays, "class_count": int(arrays["class_count"])})
        return _fit_without(learner, samples, left_out, job_threads.get())


def _ending_in(model: Model, last: Pass) -> Model:
    return model.model_copy(update={"passes": (*model.passes[:-1], last)})


def _keep(samples: Samples, model: Model) -> KeptSamples:
    kept = thinned(samples, balanced(samples, 1).weights, _KEPT_SAMPLES)
    return KeptSamples(features=kept.features, ids=model.ids[kept.classes], voxels=kept.weights)
