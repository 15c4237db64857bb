"""What to train: presets, and the user's changes to them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from ..classifiers.base import Learner
from ..classifiers.perceptron import Perceptron
from ..core.classes import ClassNames
from ..core.devices import CPU, Device
from ..core.errors import ArgumentError, InputError
from ..core.records import Record
from ..core.text_files import changed_record, read_values, shipped
from ..features.base import Feature
from ..networks.backend import require_tensorflow
from ..networks.base import Topology
from ..networks.protocol import Protocol
from . import asemi

_MOST_COLUMNS = 1000

Auto = Annotated[Literal["auto"], BeforeValidator(lambda value: str(value).lower())]
Voxels = Annotated[int, Field(ge=0)]


class SecondPass(Record):
    context: tuple[SerializeAsAny[Feature], ...] = Field(min_length=1)
    classifier: SerializeAsAny[Learner]

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if any((max(each.halo((1, 1, 1))) + 1) << each.scale > 64 for each in self.context):
            raise ValueError("context features may reach at most 64 voxels")
        return self


class UnderstudySettings(Record):
    work: float = Field(default=40, gt=0)
    """The most that its features may cost, as `Feature.work` counts it."""
    network: Perceptron = Perceptron(layers=(48, 24), batches=16_000, learning_rate=0.02, penalty=0, decay=0.02)


class ShortcutSettings(Record):
    columns: int = Field(default=32, ge=1)
    student: SerializeAsAny[Learner] = Perceptron(layers=(24, 16), batches=12_000, penalty=0.001)
    glance: int = Field(default=12, ge=0)
    """Of those columns, so many go to a tiny network, which spares the student the plain voxels. 0 for none."""
    tolerance: float = Field(default=0.5, gt=0, le=10)
    """The most that it may change any class, as 100 - IoU."""
    understudy: UnderstudySettings | None = None
    """A network that takes a committee's place."""
    specks: bool = True
    """Give bright specks that lie alone in the air a class, whatever the classifier says."""


class Settings(Record):
    features: tuple[SerializeAsAny[Feature], ...] = Field(min_length=1)
    classifier: SerializeAsAny[Learner]
    samples_per_class: int = Field(default=100_000, ge=1)
    balance: float = Field(default=0.6, ge=0, le=1)
    """0 weighs every labelled voxel alike, 1 every class."""
    folds: int = Field(default=4, ge=0, le=20)
    """Parts of the labels to hold out in turn. Below 2, nothing is held out."""
    nearness: bool = True
    """In the labelled scan, favour the classes whose labels lie near, if held-out labels show a gain."""
    self_training: bool = True
    """From strokes alone, train again with a first model's guesses for voxels beside them and all over the scan."""
    drift: Auto | bool = "auto"
    second_pass: SecondPass | None = None
    smoothing: Auto | Annotated[float, Field(ge=0)] = 0.0
    islands: Auto | Voxels = 0
    holes: Auto | Voxels = 0
    shortcut: ShortcutSettings | None = None
    classes: ClassNames = ()
    # Left out while unused, since a project knows its model by a digest of the settings.
    network: SerializeAsAny[Topology] | None = Field(default=None, exclude_if=lambda network: network is None)
    """It takes the place of the features and the classifier, which may still label slices for it."""
    training: Protocol = Field(default=Protocol(), exclude_if=lambda protocol: protocol == Protocol())

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if not 0 < (count := sum(len(feature.columns()) for feature in self.features)) <= _MOST_COLUMNS:
            raise ValueError(f"the features have {count} columns; use 1 to {_MOST_COLUMNS}")
        return self

    def require_libraries(self, device: Device = CPU) -> None:
        """Refuse if one that training needs is not installed."""
        if self.network:
            require_tensorflow()
        learners = [step.classifier for step in (self, self.second_pass) if step]
        for learner in learners if not self.network or self.training.model_labelled else ():
            learner.require_library()
            if device.name == "gpu":
                learner.on_gpu()


def preset_names() -> list[str]:
    return list(shipped("presets"))


def load_settings(preset: str | None = None, config: str | Path | None = None) -> Settings:
    changes = read_values(config)
    if asemi.is_for_tuning(changes):
        raise InputError(f"{config} describes a search. Give it to `mummyseg tune`.")
    return changed_preset(
        preset, asemi.as_settings(changes, Path(config or "")) if asemi.is_asemi(changes) else changes, config
    )


def changed_preset(preset: str | None, changes: Any, path: str | Path | None) -> Settings:
    name = (preset or "default").lower()
    if name not in preset_names():
        raise ArgumentError(f"There is no preset {preset}. Use one of: {', '.join(preset_names())}.")
    own = shipped("presets")[name]
    return changed_record(Settings, own if "features" in own else shipped("presets")["default"] | own, changes, path)


def settings_as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, default_flow_style=None)
