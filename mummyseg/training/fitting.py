"""The way into training, which `mummyseg.fit`, `train` and `compare` share."""

from pathlib import Path

from ..core.workers import Workers
from ..settings.presets import Settings
from .network import fit_network
from .training_set import Trained, TrainingSet
from .voxel_model import fit_voxel_model


def fit_model(workers: Workers, data: TrainingSet, settings: Settings, scratch: Path) -> Trained:
    """`scratch` is a folder for these inputs alone. Keep it until the result is saved: a network resumes."""
    scratch.mkdir(parents=True, exist_ok=True)
    return (fit_network if settings.network else fit_voxel_model)(workers, data, settings, scratch)
