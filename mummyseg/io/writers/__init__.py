"""One module for each format of exports. Each has:

- `SUFFIXES`, in lower case.
- `write(out, export)`, which writes an `Export` to that path.
- Optionally `beside(out, export)`, the names of other files that it may write there.
"""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType

from ...core.errors import MummysegError


def writer_for(out: Path) -> ModuleType:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    by_suffix = {suffix: module for module in modules for suffix in module.SUFFIXES}
    for suffix, module in by_suffix.items():
        if out.name.lower().endswith(suffix):
            return module
    raise MummysegError(
        f"{out} has no suffix that mummyseg writes. Use {', '.join(sorted(by_suffix))}, or for a folder of slices, "
        "none or --slices."
    )
