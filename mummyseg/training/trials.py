"""One tuning trial on a worker. Trials share the sampled voxels, and each feature's columns, on disk."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from ..classifiers.base import Samples, thinned
from ..core.arrays import Floats, Indexes
from ..core.devices import CPU
from ..core.geometry import Box
from ..core.keys import digest
from ..core.scores import confusion_matrix, mean_iou
from ..features.bank import FeatureBank
from ..features.base import Feature
from ..imaging.volumes import Levels
from ..model.model import Model
from ..model.passes import Pass
from ..settings.presets import Settings
from .calibration import usual_shifts
from .labels import Patch
from .patches import ScanReader, feature_samples
from .sampling import balanced


@dataclass(frozen=True)
class Outcome:
    mean_iou: float
    nanoseconds: float
    """Per voxel, for the features and the classifier."""


@dataclass(frozen=True)
class TrialData:
    cache: Path
    source: ScanReader
    model: Model
    patches: list[tuple[Patch, Indexes]]
    """With their quotas."""
    ids: list[int]
    samples: Samples
    """Without features, and with folds in place of slices."""
    scored_folds: tuple[int, ...]

    def score(self, settings: Settings, share: float) -> Outcome:
        """Train on a share of the samples. Each is scored by the model that lacks its slice."""
        parts = [self._columns(feature) for feature in settings.features]
        samples = replace(self.samples, features=np.hstack([columns for columns, _ in parts]))
        predicted, seconds = np.zeros(len(samples.classes), np.int64), 0.0
        for fold in self.scored_folds:
            held = samples.slices == fold
            training = balanced(samples[~held], settings.balance)
            training = thinned(training, balanced(training, 1).weights, int(share * len(training.classes)) + 100)
            sizes = np.bincount(samples.classes[~held], samples.weights[~held], samples.class_count)
            classifier = settings.classifier.fit(training).shifted(usual_shifts(sizes, settings.balance))
            classifier.predict(samples.features[:1])  # Loads the kernel, which must not be timed.
            started = time.process_time()
            predicted[held] = classifier.predict(samples.features[held]).argmax(axis=1)
            seconds += time.process_time() - started
        scored = np.isin(samples.slices, self.scored_folds)
        confusion = confusion_matrix(
            samples.classes[scored], predicted[scored], samples.class_count, samples.weights[scored]
        )
        return Outcome(mean_iou(confusion), 1e9 * seconds / scored.sum() + sum(cost for _, cost in parts))

    def _columns(self, feature: Feature) -> tuple[Floats, float]:
        path = self.cache / f"{digest(feature.model_dump(mode='json'))}.npz"
        if not path.exists():
            model = self.model.model_copy(update={"passes": (Pass(features=(feature,)),)})
            parts = [feature_samples(self.source, model, patch, self.ids, quota) for patch, quota in self.patches]
            # Two workers may make the same file at once, so each has a scratch name of its own.
            scratch = path.with_name(f"{uuid4()}.npz")
            np.savez(scratch, columns=Samples.joined(parts).features, cost=_nanoseconds(feature, model))
            scratch.replace(path)
        with np.load(path, allow_pickle=False) as cached:
            return cached["columns"], float(cached["cost"])


def _nanoseconds(feature: Feature, model: Model) -> float:
    noise = np.random.default_rng(0).random((16, 16, 16), np.float32)
    volume, tile = Levels([noise] * (feature.scale + 1)), Box.of(CPU.tiles[0]).planes(0, 16)
    started = time.process_time()
    FeatureBank([feature], model.spacing).compute(volume, tile)
    return 1e9 * (time.process_time() - started) / tile.size
