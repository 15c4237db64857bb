"""One module for each format of scans and labels. Each has:

- `SUFFIXES`, in lower case.
- `survey(path, pick)`, which gives a `Header` and decodes nothing.
- `read(path, header, pages, pick)`, which gives those slices one by one.

They import their libraries only when called, since all are loaded to learn their suffixes.
"""

import functools
import importlib
import pkgutil
from pathlib import Path
from types import ModuleType


def reader_named(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


@functools.cache
def _by_suffix() -> dict[str, str]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {suffix: name for name in names for suffix in reader_named(name).SUFFIXES}


def format_of(path: Path) -> str | None:
    """The name of the module for its suffix."""
    known, name = _by_suffix(), path.name.lower()
    return known.get("." + ".".join(name.split(".")[-2:])) or known.get(Path(name).suffix)
