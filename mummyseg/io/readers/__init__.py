"""One module for each format of scans and labels. Each has:

- `SUFFIXES`, in lower case.
- `survey(path, pick)`, which gives a `Header` and decodes nothing.
- `read(path, header, pages, pick)`, which gives those slices one by one.
- Optionally `voxel_files(path)`, the files that hold its voxels, if they may be others or its suffix has other uses.

They import their libraries only when called, since all are loaded to learn their suffixes.
"""

from pathlib import Path
from types import ModuleType

from ...core.plugins import format_for, modules_of


def reader_named(name: str) -> ModuleType:
    return modules_of(__name__)[name]


def format_of(path: Path) -> str | None:
    """The name of the module for its suffix."""
    return format_for(__name__, path)
