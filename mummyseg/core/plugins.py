"""Finding what a package offers, so that a new feature, classifier or format is one new file."""

import functools
import importlib
import pkgutil
from pathlib import Path
from types import ModuleType


@functools.cache
def modules_of(package: str) -> dict[str, ModuleType]:
    """All of a package's modules, imported, by name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    return {each.name: importlib.import_module(f"{package}.{each.name}") for each in found}


@functools.cache
def formats_of(package: str) -> dict[str, str]:
    """The name of the module for each of their `SUFFIXES`, the longest suffix first."""
    pairs = [(suffix, name) for name, module in modules_of(package).items() for suffix in module.SUFFIXES]
    return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


def format_for(package: str, path: Path) -> str | None:
    name = path.name.lower()
    return next((module for suffix, module in formats_of(package).items() if name.endswith(suffix)), None)
