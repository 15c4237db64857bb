"""One module for each format of exports. Each has:

- `SUFFIXES`, in lower case.
- `write(out, export)`, which writes an `ExportJob` to that path.
- Optionally `beside(out, export)`, the names of other files that it may write there.
"""

from pathlib import Path
from types import ModuleType

from ...core.errors import ArgumentError
from ...core.plugins import format_for, formats_of, modules_of


def writer_for(out: Path) -> ModuleType:
    if name := format_for(__name__, out):
        return modules_of(__name__)[name]
    known = ", ".join(sorted(formats_of(__name__)))
    raise ArgumentError(
        f"{out} has no suffix that mummyseg writes. Use {known}, or for a folder of slices, none or --slices."
    )
