"""What to train: presets, and the user's changes to them."""

import difflib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, SerializeAsAny, ValidationError, model_validator

from .classes import LARGEST_ID, Channel
from .classifiers.base import Learner
from .classifiers.perceptron import Perceptron
from .components import Record
from .errors import MummysegError
from .features.base import Feature

_LARGEST_FILE = 2**20
_MOST_COLUMNS = 1000

Auto = Literal["auto"]
Voxels = Annotated[int, Field(ge=0)]


class SecondPass(Record):
    context: tuple[SerializeAsAny[Feature], ...] = Field(min_length=1)
    classifier: SerializeAsAny[Learner]

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if any((max(each.halo((1, 1, 1))) + 1) << each.scale > 64 for each in self.context):
            raise ValueError("context features may reach at most 64 voxels")
        return self


class ShortcutSettings(Record):
    columns: int = Field(default=32, ge=1)
    student: SerializeAsAny[Learner] = Perceptron(layers=(24, 16), batches=12_000, penalty=0.001)
    tolerance: float = Field(default=0.5, gt=0, le=10)
    """The most that it may change any class, as 100 - IoU."""


class ClassName(Record):
    id: int = Field(ge=0, le=LARGEST_ID)
    name: str = Field(min_length=1, max_length=200)
    colour: tuple[Channel, Channel, Channel] | None = None


class Settings(Record):
    features: tuple[SerializeAsAny[Feature], ...] = Field(min_length=1)
    classifier: SerializeAsAny[Learner]
    samples_per_class: int = Field(default=100_000, ge=1)
    balance: float = Field(default=0.6, ge=0, le=1)
    """0 weighs every labelled voxel alike, 1 every class."""
    folds: int = Field(default=4, ge=0, le=20)
    """Groups of slices to hold out in turn. Below 2, nothing is held out."""
    drift: Auto | bool = "auto"
    second_pass: SecondPass | None = None
    smoothing: Auto | Annotated[float, Field(ge=0)] = 0.0
    islands: Auto | Voxels = 0
    holes: Auto | Voxels = 0
    shortcut: ShortcutSettings | None = None
    classes: tuple[ClassName, ...] = ()

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if not 0 < (count := sum(len(feature.columns()) for feature in self.features)) <= _MOST_COLUMNS:
            raise ValueError(f"the features have {count} columns; use 1 to {_MOST_COLUMNS}")
        if len({each.id for each in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same id")
        return self


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _presets().iterdir() if file.name.endswith(".yaml"))


def load_settings(preset: str | None = None, config: str | Path | None = None) -> Settings:
    """The preset, with each top-level key of the config file taking the place of its own."""
    name = (preset or "default").lower()
    if name not in preset_names():
        raise MummysegError(f"There is no preset {preset}. Use one of: {', '.join(preset_names())}.")
    values = yaml.safe_load((_presets() / f"{name}.yaml").read_bytes())
    try:
        return Settings.model_validate(values | (_read_config(Path(config)) if config else {}))
    except ValidationError as error:
        raise MummysegError(f"{config}: {_explain(error)}") from None


def settings_as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, default_flow_style=None)


def _presets() -> Any:
    return resources.files("mummyseg.conf") / "presets"


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise MummysegError(f"{path} is not a settings file of at most 1 MiB. Check the path.")
    try:
        values = yaml.load(path.read_bytes(), _NoRepeats) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise MummysegError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise MummysegError(f"{path} must hold lines of the form `key: value`, such as `folds: 3`.")
    return values


class _NoRepeats(yaml.SafeLoader):
    """YAML libraries let the last of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    # A union reports one error per member, each with the member's type after the key.
    path = [part for part in first["loc"] if not str(part).startswith(("literal[", "function-"))]
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in path)
    if first["type"] == "extra_forbidden":
        known = {key for kind in _descendants(Record) for key in kind.model_fields}
        close = difflib.get_close_matches(str(path[-1]).lower(), known - {path[-1]}, 1)
        return f"{where} is not a setting. " + (f"Did you mean {close[0]}?" if close else "Remove it.")
    causes = [each["msg"] for each in error.errors() if each["loc"][: len(path)] == first["loc"][: len(path)]]
    cause = " or ".join(causes[:2]).replace("Value error, ", "").replace(" or Input should be", " or")
    return f"{where}: {cause}." if where else f"{cause}."


def _descendants(kind: type[Record]) -> list[type[Record]]:
    return [found for child in kind.__subclasses__() for found in (child, *_descendants(child))]
