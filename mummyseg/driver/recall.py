"""Completing a command with the options that its project remembers."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..core.addresses import is_gone
from ..core.errors import ArgumentError, InputError
from ..project.folder import Project
from ..project.named_request import MARKERS, SPLITTING
from ..project.remembered import PATHS, REMEMBERED, SETTINGS, Values, options_set
from .options import absolute

_TAKE_GREY = ("model", "update", "also")

logger = logging.getLogger("mummyseg")


def merged_options(project: Project, values: Values, held: Values, writes: bool) -> Values:
    """The options that are given among `values`, with those that are `held` and not forgotten."""
    new = options_set(values, tuple(values))
    _forget(held, new.pop("forget", ()))
    replaced = _give_way(held, new)
    old = {name: value for name, value in held.items() if name not in new}
    for name in held.keys() & new.keys() & {"corrections", "also"}:
        old[name] = _without(held[name], set(new[name]))
        new[name] = held[name] | new[name] if name == "also" else list(dict.fromkeys(held[name] + new[name]))
    _check_files(old := options_set(old, tuple(old)), project)
    if old or replaced:
        parts = [f"As before: {_spelled(old)}."] * bool(old) + [f"No longer: {_spelled(replaced)}."] * bool(replaced)
        logger.info("%s%s", " ".join(parts), " `--forget NAME` drops one." * bool(old and writes))
    return old | new


def _forget(held: Values, words: Sequence[str]) -> None:
    known = set(MARKERS).union(SPLITTING, *REMEMBERED.values()) - {"scan", "voxel_size"}
    for word in words:
        name, path = word.removeprefix("--").replace("-", "_"), str(absolute(Path(word)))
        lists = [each for each in ("corrections", "also") if path in held.get(each, ())]
        for each in lists:
            held[each] = _without(held[each], {path})
        if name in known and not lists:
            if held.pop(name, None) is None and name != "model":
                logger.info("There is no --%s to forget for this command.", name.replace("_", "-"))
            if name in _TAKE_GREY and not options_set(held, _TAKE_GREY):
                held.pop("grey", None)
        elif not lists and (Path(word).exists() or len(Path(word).parts) > 1):  # The command may be a repeat.
            logger.warning("The project does not remember %s, so there is nothing to forget.", word)
        elif not lists:
            names = ", ".join(sorted(known)).replace("_", "-")
            raise ArgumentError(f"--forget is {word}. Give the path of earlier corrections, or one of: {names}.")


def _give_way(held: Values, new: Values) -> Values:
    """Take out, and give, what a new option supersedes under another name."""
    names = [*SETTINGS] if options_set(new, (*SETTINGS, "update")) else []
    if any(new[name] != held.get(name) for name in options_set(new, ("model", "update"))):
        names.append("grey")  # It was chosen for another model.
    if "also" in new and not held.get("also", {}).keys() >= new["also"].keys():
        names.append("grey")
    return {name: held.pop(name) for name in dict.fromkeys(names) if name in held and name not in new}


def _check_files(old: Values, project: Project) -> None:
    for name, value in options_set(old, PATHS).items():
        for key, path in _entries(value):
            if is_gone(path):
                drop = shlex.quote(key) if isinstance(value, list | dict) else name
                raise InputError(
                    f"{path} has gone, and {project.root} remembers it as --{name}. Put it back, or give its new "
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
