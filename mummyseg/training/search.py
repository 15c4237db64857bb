"""Search spaces, and the two-stage random search of Tanti et al. (2021), Algorithm 1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..classifiers.committee import Committee, Member
from ..settings.asemi import TuneFile
from ..settings.presets import Settings

SpaceName = Literal["wide", "paper", "paper-network"]
Point = dict[str, Any]

_ATTEMPTS = 2000
_BINS, _SCALES = (8, 16, 32), (0, 1, 2)


@dataclass(frozen=True)
class Space:
    choices: dict[str, tuple[Any, ...]]
    changes: Callable[[Point], dict[str, Any]]
    """The settings that a point replaces."""
    start: Point | None = None
    global_share: float = 0.3
    """Of the trials, which are drawn anywhere before the search closes in."""
    completed: Callable[[Settings], Settings] = lambda settings: settings
    """The settings to train with, from those of the chosen trial."""


def space(name: SpaceName | TuneFile, base: Settings) -> Space:
    if isinstance(name, TuneFile):
        return Space(name.choices, name.changes, global_share=name.global_share)
    return _wide(base) if name == "wide" else _paper(name == "paper-network")


def propose(space: Space, seen: list[Point], best: Point | None, rng: np.random.Generator) -> Point | None:
    """A new point: one change from `best` while there is such a one, or else anywhere. None if none is found."""
    if space.start and space.start not in seen:
        return space.start
    known = {tuple(point[name] for name in space.choices) for point in seen}
    for near in filter(lambda point: point is not None, (best, {})):
        for _ in range(_ATTEMPTS):
            names = [rng.choice(list(space.choices))] if near else list(space.choices)
            point = (near or {}) | {
                str(name): space.choices[name][rng.integers(len(space.choices[name]))] for name in names
            }
            if tuple(point[name] for name in space.choices) not in known:
                return point
    return None


def _paper(network: bool) -> Space:
    """Table 1 of the paper."""
    choices: dict[str, tuple[Any, ...]] = {
        "near radius": tuple(range(1, 9)),
        "near bins": _BINS,
        "far scale": _SCALES,
        "far radius": tuple(range(1, 33)),
        "far bins": _BINS,
        "lbp scale": _SCALES,
        "lbp radius": tuple(range(1, 33)),
    }
    if network:
        choices |= {
            "first layer": (32, 64, 128, 256),
            "second layer": (32, 64, 128, 256),
            "dropout": tuple(np.linspace(0, 0.5, 11).round(2).tolist()),
            "initial_spread": tuple(np.logspace(-4, 0, 11).round(4).tolist()),
            "batch_size": (4, 8, 16, 32, 64),
        }
    else:
        choices["trees"] = (16, 32, 64)

    def changes(point: Point) -> dict[str, Any]:
        histogram = {"kind": "histogram", "edges": "linear"}
        features = [
            {"kind": "voxel"},
            histogram | {"radius": point["near radius"], "bins": point["near bins"]},
            histogram | {"scale": point["far scale"], "radius": point["far radius"], "bins": point["far bins"]},
            {"kind": "lbp", "scale": point["lbp scale"], "radius": point["lbp radius"]},
        ]
        if not network:
            return {"features": features, "classifier": {"kind": "forest", "trees": point["trees"]}}
        classifier = {"kind": "network", "layers": [point["first layer"], point["second layer"]]}
        classifier |= {name: point[name] for name in ("dropout", "initial_spread", "batch_size")}
        return {"features": features, "classifier": classifier}

    return Space(choices, changes)


def _wide(base: Settings) -> Space:
    """Any subset of the base's features, with the paper's as optional extras, and boosted trees."""
    own = {f"feature {index + 1}": feature.model_dump(mode="json") for index, feature in enumerate(base.features)}
    learner = {
        "rounds": (40, 60, 80, 120),
        "depth": (3, 4, 5, 6, 7),
        "learning_rate": (0.1, 0.15, 0.2, 0.3),
        "column_share": (0.15, 0.3, 0.5),
        "penalty": (1, 10, 30, 100),
    }
    extras = {
        "histogram radius": (0, 2, 4, 8, 16, 32),
        "histogram scale": _SCALES,
        "histogram bins": (8, 16),
        "lbp radius": (0, 4, 8, 16, 32),
        "lbp scale": _SCALES,
    }
    # The first feature always stays, so that there is one.
    choices: dict[str, tuple[Any, ...]] = dict.fromkeys(list(own)[1:], (True, False))
    choices |= {**learner, **extras, "balance": (0.2, 0.4, 0.6, 0.8)}
    # Of a committee, the trials train only the trees that see all columns: a network cannot learn from a small share.
    members = base.classifier.members if isinstance(base.classifier, Committee) else (Member(learner=base.classifier),)
    trees = next((each for each in members if each.learner.kind == "xgboost" and each.coarsest is None), None)
    fixed = trees.learner.model_dump(mode="json") if trees else {"kind": "xgboost"}

    def completed(chosen: Settings) -> Settings:
        if not isinstance(base.classifier, Committee):
            return chosen
        tuned = (trees or Member(learner=chosen.classifier)).replaced(learner=chosen.classifier)
        every = [tuned if each is trees else each for each in members] if trees else [*members, tuned]
        return chosen.replaced(classifier=base.classifier.replaced(members=every))

    def changes(point: Point) -> dict[str, Any]:
        features = [feature for name, feature in own.items() if point.get(name, True)]
        for kind, keys in (("histogram", ("radius", "scale", "bins")), ("lbp", ("radius", "scale"))):
            if point[f"{kind} radius"]:
                features.append({"kind": kind} | {key: point[f"{kind} {key}"] for key in keys})
        classifier = fixed | {name: point[name] for name in learner}
        return {"features": features, "classifier": classifier, "balance": point["balance"]}

    known = fixed | {"balance": base.balance}
    start = {name: known.get(name, options[0]) for name, options in choices.items()}
    choices = {name: tuple(dict.fromkeys((*options, start[name]))) for name, options in choices.items()}
    return Space(choices, changes, start, completed=completed)
