"""Completing a request with the options that its project remembers."""

import logging
import shlex
from contextlib import suppress
from pathlib import Path

from mummyseg.flows.options import absolute
from mummyseg.flows.request import Request, Stage

from ..core.errors import MummysegError
from ..project.remembered import LABELLING, PATHS, REMEMBERED, SETTINGS, Remembered, Values, given, moved

_MARKS = ("seeds", "veto")
_PICK = ("series", "channel", "time", "nan")
_ASK_FOR_TRAINING = ("labels", "corrections", "validation", "update", "also", *SETTINGS)
_TAKE_GREY = ("model", "update", "also")

logger = logging.getLogger("mummyseg")


def recalled(request: Request) -> Request:
    """The request with all that it leaves out and the project remembers, less what it asks to forget."""
    if not request.recall:
        return request
    if request.folder.info_file.exists():
        request.folder.info()  # A newer release's memory would be unreadable, and the message should say why.
    values = request.model_dump(mode="json")
    new, stages = given(values, tuple(values)), list(request.stages)
    held = _held(request, new, stages)
    _forget(held, request)
    replaced = _give_way(held, new)
    old = {name: value for name, value in held.items() if name not in new}
    for name in held.keys() & new.keys() & {"corrections", "also"}:
        old[name] = _without(held[name], set(new[name]))
        new[name] = held[name] | new[name] if name == "also" else list(dict.fromkeys(held[name] + new[name]))
    _check_files(old := given(old, tuple(old)), request)
    if old or replaced:
        parts = [f"As before: {_spelled(old)}."] * bool(old) + [f"No longer: {_spelled(replaced)}."] * bool(replaced)
        logger.info("%s%s", " ".join(parts), " `--forget NAME` drops one." * bool(old and request.writes))
    values |= old | new | {"stages": stages, "recall": False, "forget": ()}
    if {"train", "tune", "compare"} & set(stages) and not values["labels"]:
        other = ", or --model to use one" * ("segment" in stages)
        raise ArgumentError(f"{request.project} remembers no labels. Give --labels to train a model{other}.")
    return Request.of(**values)


def _held(request: Request, new: Values, stages: list[Stage]) -> Values:
    """What is remembered for these stages. A run whose model is settled loses its `train` stage."""
    if "unwrap" in stages:
        return _marks(request)
    if not {*REMEMBERED, "plan", "preview", "compare", "evaluate"} & set(stages):
        return {}
    memory, held = Remembered.of(request.folder), Values()
    ingest, tune, train, segment = (memory.options.get(stage, {}) for stage in ("ingest", "tune", "train", "segment"))
    if {"train", "segment"} <= set(stages) and "labels" not in new:
        is_settled = "model" in segment and "model" not in request.forget and not given(new, _ASK_FOR_TRAINING)
        if "model" in new or is_settled:
            stages.remove("train")
    if "ingest" in stages or ("plan" in stages and request.scan):
        held |= given(ingest, ("scan", *_PICK))
    if "train" in stages:
        held |= train | _untuned(memory, request, new)
    elif "tune" in stages:
        held |= given(train, LABELLING) | (tune or given(train, SETTINGS) or memory.before_tuning or {})
    elif "compare" in stages:
        held |= given(train, ("classes", "zero") if request.labels else ("labels", "corrections", "classes", "zero"))
    elif {"evaluate", "test"} & set(stages) and not request.result:
        held |= given(train, ("classes", "zero"))
    if {"segment", "plan", "preview"} & set(stages):
        held |= {} if "train" in stages else given(segment, ("model", "grey"))
        # Once there is a result, it holds these itself.
        is_unfinished = "segment" in memory.due and "preview" not in stages
        held |= given(segment, ("block_size", "probabilities")) if is_unfinished else {}
    return held


def _marks(request: Request) -> Values:
    """Of the named result, for as long as it is there."""
    if request.folder.result in request.folder.named_results():
        with suppress(FileNotFoundError, ValueError):
            last = Request.model_validate_json(request.folder.last_request.read_bytes())
            return moved(given(last.model_dump(mode="json"), _MARKS), last.project, request.project)
    return {}


def _untuned(memory: Remembered, request: Request, new: Values) -> Values:
    """Deleting tuned.yaml brings back the settings whose place it took."""
    if memory.before_tuning is None or request.folder.tuned_settings.exists() or given(new, SETTINGS):
        return {}
    logger.warning("%s has gone, so the settings are those from before tuning.", request.folder.tuned_settings)
    return memory.before_tuning


def _forget(held: Values, request: Request) -> None:
    known = {*_MARKS, *(name for names in REMEMBERED.values() for name in names)} - {"scan", "voxel_size"}
    for word in request.forget:
        name, path = word.removeprefix("--").replace("-", "_"), str(absolute(Path(word)))
        lists = [each for each in ("corrections", "also") if path in held.get(each, ())]
        for each in lists:
            held[each] = _without(held[each], {path})
        if name in known and not lists:
            if held.pop(name, None) is None and not (name == "model" and "train" in request.stages):
                logger.info("There is no --%s to forget for this command.", name.replace("_", "-"))
            if name in _TAKE_GREY and not given(held, _TAKE_GREY):
                held.pop("grey", None)
        elif not lists and not (Path(word).exists() or len(Path(word).parts) > 1):  # The command may be repeated.
            names = ", ".join(sorted(known)).replace("_", "-")
            raise ArgumentError(f"--forget is {word}. Give the path of earlier corrections, or one of: {names}.")


def _give_way(held: Values, new: Values) -> Values:
    """Take out, and give, what a new option supersedes under another name."""
    names = [*SETTINGS] if given(new, (*SETTINGS, "update")) else []
    if any(new[name] != held.get(name) for name in given(new, ("model", "update"))):
        names.append("grey")  # It was chosen for another model.
    if "also" in new and not held.get("also", {}).keys() >= new["also"].keys():
        names.append("grey")
    return {name: held.pop(name) for name in dict.fromkeys(names) if name in held and name not in new}


def _check_files(old: Values, request: Request) -> None:
    for name, value in given(old, PATHS).items():
        for key, path in _entries(value):
            if not Path(path).exists():
                drop = shlex.quote(key) if isinstance(value, list | dict) else name
                raise InputError(
                    f"{path} has gone, and {request.project} remembers it as --{name}. Put it back, or give its new "
                    f"place. `--forget {drop}` drops it."
                )


def _entries(value: str | list[str] | dict[str, str]) -> list[tuple[str, str]]:
    """Each path, after the one by which it is forgotten."""
    if isinstance(value, dict):
        return [(key, path) for key, labels in value.items() for path in (key, labels)]
    return [(path, path) for path in (value if isinstance(value, list) else [value])]


def _without(paths: list[str] | dict[str, str], dropped: set[str]) -> list[str] | dict[str, str]:
    kept = [path for path in paths if path not in dropped]
    return {path: paths[path] for path in kept} if isinstance(paths, dict) else kept


def _spelled(options: Values) -> str:
    words = []
    for name, value in options.items():
        listed = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else value
        for each in listed if isinstance(listed, list) else [listed]:
            flag = f"--{'no-' * (each is False)}{name.replace('_', '-')}"
            words += [flag] if isinstance(each, bool) else [flag, str(each)]
    return shlex.join(words)
