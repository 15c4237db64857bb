"""Keeping compiled kernels on disk, safely for many workers and for nodes with different processors.

Numba numbers its files through an index, which it writes without a lock. Two processes that compile a kernel at once,
for other types or processors, may take the same number, and one then loads the other's machine code. Here a file is
named by all that its content depends on, so there is no index.
"""

import contextlib
import functools
import pickle
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from ..core.files import replacing
from ..core.keys import digest, file_digest


def cache_on_disk(dispatcher: Any) -> None:
    """Beside the source, or else in the user's cache folder. If both are read-only, each process compiles."""
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = cache = _Cache(dispatcher.py_func)
        cache._cache_file = _Files(
            Path(cache.cache_path), cache._impl.filename_base, cache._impl.locator.get_source_stamp()
        )


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first load all that it can compile, which takes far longer than loading a kernel."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


@functools.cache
def _helpers() -> str:
    """A kernel holds the code of those that it calls, which may lie in any of these files."""
    return digest([file_digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))])


class _Files:
    def __init__(self, folder: Path, name: str, source: object) -> None:
        self._folder, self._name, self._source = folder, name, source

    def load(self, key: object) -> Any:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return pickle.loads(self._path(key).read_bytes())
        return None

    def save(self, key: object, compiled: Any) -> None:
        with contextlib.suppress(OSError), replacing(self._path(key), uuid4().hex) as scratch:
            scratch.write_bytes(dumps(compiled))

    def _path(self, key: object) -> Path:
        """`key` holds the arguments' types and the processor's features."""
        return self._folder / f"{self._name}.{digest(str((key, self._source, numba.__version__)), _helpers())}.nbc"
