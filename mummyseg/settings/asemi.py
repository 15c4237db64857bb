"""The train and tune files of ASEMI, as settings and as a search space."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from ..core.errors import InputError
from ..core.records import Record
from ..core.text_files import checked, suggestion

_ALL = -1
_EVERY_VOXEL = 10**9
_MOST_BATCHES = 20_000
_MOST_CHOICES = 10_000
_PLANES = {
    **dict.fromkeys(("xy", "front", "coronal"), "xy"),
    **dict.fromkeys(("xz", "flat", "transverse"), "xz"),
    **dict.fromkeys(("yz", "right", "sagittal"), "yz"),
}
# Their type: our kind, and our name for each of their parameters.
_FEATURES = {
    "voxel": ("voxel", {}),
    "histogram": ("histogram", {"radius": "radius", "scale": "scale", "num_bins": "bins"}),
    "lbp": ("lbp", {"orientation": "planes", "radius": "radius", "scale": "scale"}),
}
_TREE = {"max_depth": "depth", "min_samples_leaf": "leaf_samples"}
_LAYERS = {"hidden_layer_sizes": "layers", "batch_size": "batch_size"}
_CLASSIFIERS = {
    "random_forest": ("forest", {"n_estimators": "trees", **_TREE}),
    "decision_tree": ("tree", _TREE),
    "logistic_regression": ("logistic", {"C": "inverse_penalty", "max_iter": "epochs"}),
    "neural_network": ("perceptron", {**_LAYERS, "alpha": "penalty", "max_iter": "batches"}),
    "tensorflow_neural_network": (
        "network",
        {**_LAYERS, "dropout_rate": "dropout", "init_stddev": "initial_spread", "max_iter": "epochs"},
    ),
}


class _Component(Record):
    type: str
    params: dict[str, Any] = Field(default_factory=dict)


class _Sampling(Record):
    sample_size_per_label: Annotated[int, Field(ge=_ALL)]
    samples_to_skip_per_label: int = Field(default=0, ge=0)

    @property
    def per_class(self) -> int:
        return _EVERY_VOXEL if self.sample_size_per_label == _ALL else self.sample_size_per_label


class _Train(Record):
    featuriser: _Component
    classifier: _Component
    training_set: _Sampling


class _Iterations(Record):
    num_global_iterations: int = Field(ge=1)
    num_local_iterations: int = Field(ge=1)


class _Output(Record):
    training_set: _Sampling


class _Range(Record):
    type: Literal["integer", "real"] | None = None
    min: int | float
    max: int | float
    divisions: int | None = Field(default=None, ge=1, le=_MOST_CHOICES)
    distribution: Literal["uniform", "log2", "log"]

    def choices(self) -> tuple[Any, ...]:
        if self.min > self.max or (self.distribution != "uniform" and self.min <= 0):
            return ()
        if self.divisions:
            grid = np.linspace if self.distribution == "uniform" else np.geomspace
            return tuple(dict.fromkeys(float(f"{each:.12g}") for each in grid(self.min, self.max, self.divisions)))
        if self.distribution == "uniform":
            return tuple(range(math.ceil(self.min), int(min(self.max, self.min + _MOST_CHOICES)) + 1))
        return tuple(2**power for power in range(63) if self.min <= 2**power <= self.max)


class _Tune(_Train):
    variables: dict[str, _Range] = Field(default_factory=dict)
    evaluation_set: _Sampling
    tuning: _Iterations
    output: _Output


def is_asemi(values: Any) -> bool:
    return isinstance(values, dict) and bool(values.keys() & {"featuriser", "featurizer", "training_set"})


def is_for_tuning(values: Any) -> bool:
    return is_asemi(values) and bool(values.keys() & {"tuning", "variables", "evaluation_set"})


def as_settings(values: Any, path: Path) -> dict[str, Any]:
    """The keys that a train file replaces."""
    file = checked(_Train, values, path)
    parts = [file.featuriser]
    if file.featuriser.type == "composite":
        listed = _renamed(file.featuriser, {"composite": ("", {"featuriser_list": "list"})}, path)["list"]
        parts = [checked(_Component, each, path) for each in (listed if isinstance(listed, list) else [listed])]
    features = [_renamed(part, _FEATURES, path) for part in parts]
    for feature in features:
        if feature["kind"] == "histogram":
            feature["edges"] = "linear"
        if feature["kind"] == "lbp":
            feature["planes"] = [_PLANES.get(str(feature["planes"]).lower(), feature["planes"])]
    classifier, per_class = _renamed(file.classifier, _CLASSIFIERS, path), file.training_set.per_class
    if classifier["kind"] == "perceptron" and all(
        isinstance(classifier[key], int) for key in ("batches", "batch_size")
    ):
        # Theirs counts epochs, and stops early.
        classifier["batches"] = int(
            np.clip(classifier["batches"] * per_class / max(classifier["batch_size"], 1), 1000, _MOST_BATCHES)
        )
    is_unweighted = classifier["kind"] in ("perceptron", "network") and per_class == _EVERY_VOXEL
    return {
        "features": features,
        "classifier": classifier,
        "samples_per_class": per_class,
        "balance": int(not is_unweighted),
    }


def _renamed(component: _Component, kinds: dict[str, Any], path: Path) -> dict[str, Any]:
    if component.type not in kinds:
        raise InputError(f"{path}: the type {component.type} is unknown here. Use one of {', '.join(kinds)}.")
    kind, names = kinds[component.type]
    if odd := sorted(component.params.keys() - names.keys()):
        raise InputError(f"{path}: {odd[0]} is not a parameter of {component.type}. {suggestion(odd[0], names)}")
    if missing := sorted(names.keys() - component.params.keys()):
        raise InputError(f"{path}: {component.type} lacks the parameter {missing[0]}. Add it.")
    return {"kind": kind} | {names[key]: value for key, value in component.params.items()}


@dataclass(frozen=True)
class TuneFile:
    path: Path
    _file: _Tune

    @classmethod
    def of(cls, values: Any, path: Path) -> "TuneFile":
        return cls(path, checked(_Tune, values, path))

    @property
    def trials(self) -> int:
        return self._file.tuning.num_global_iterations + self._file.tuning.num_local_iterations

    @property
    def global_share(self) -> float:
        return self._file.tuning.num_global_iterations / self.trials

    @property
    def samples_per_class(self) -> int:
        return max(self._file.training_set.per_class, self._file.evaluation_set.per_class)

    @property
    def choices(self) -> dict[str, tuple[Any, ...]]:
        ranges: dict[str, _Range] = {}
        self._filled(self._template, "", lambda name, span: ranges.setdefault(name, span))
        if not ranges:
            raise InputError(f"{self.path} has no range to search. Give a parameter a min and a max.")
        for name, span in ranges.items():
            if not span.choices():
                raise InputError(f"{self.path}: the range of {name} holds no value. Check its min and max.")
        return {name: span.choices() for name, span in ranges.items()}

    def changes(self, point: dict[str, Any]) -> dict[str, Any]:
        return as_settings(self._filled(self._template, "", lambda name, _: point[name]), self.path)

    def ends(self) -> list[dict[str, Any]]:
        """The changes at the lowest and at the highest values, by which the file can be checked."""
        return [self.changes({name: values[end] for name, values in self.choices.items()}) for end in (0, -1)]

    @property
    def _template(self) -> dict[str, Any]:
        return self._file.model_dump(include={"featuriser", "classifier"}) | self._file.output.model_dump()

    def _filled(self, value: Any, name: str, choose: Callable[[str, _Range], Any]) -> Any:
        """`value` with a choice in place of each range and variable."""
        if isinstance(value, dict) and value.keys() & {"min", "max", "distribution"}:
            return choose(name, checked(_Range, value, self.path))
        if isinstance(value, dict):
            return {key: self._filled(each, f"{name}.{key}".lstrip("."), choose) for key, each in value.items()}
        if isinstance(value, list):
            return [self._filled(each, f"{name}.{index}", choose) for index, each in enumerate(value, 1)]
        if not isinstance(value, str) or name.endswith((".type", ".orientation")):
            return value
        if value not in self._file.variables:
            raise InputError(f"{self.path}: {value} is not a variable. {suggestion(value, self._file.variables)}")
        return choose(value, self._file.variables[value])
