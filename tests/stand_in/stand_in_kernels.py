"""GPU kernels without a GPU: in Numba's simulator if that is on, or else compiled for the CPU with bounds
checks and run thread after thread, which is quick enough for whole scans."""

import functools
import inspect
import itertools
import math
import os
import re
from pathlib import Path

import numba
import numpy as np
from numba import cuda
from stand_in_arrays import unwrapped

from mummyseg import kernels
from mummyseg.core.files import replacing
from mummyseg.core.keys import digest
from mummyseg.kernels.cache import cache_on_disk

# Backwards, since a GPU keeps no order among threads.
_LOOP = """
def {loop}(sides, local, arguments):
    for z in range(sides[2] - 1, -1, -1):
        for y in range(sides[1] - 1, -1, -1):
            for x in range(sides[0] - 1, -1, -1):
                {thread}((x, y, z), local, *arguments)
"""

REAL_JIT = cuda.jit
_SIMULATED = numba.config.ENABLE_CUDASIM

launched = {}
"""Each kernel's argument types."""


def jit(device=False, **_):
    if not device:
        return Kernel
    return REAL_JIT(device=True) if _SIMULATED else numba.njit(boundscheck=True, forceinline=True, _nrt=False)


def log(line):
    if path := os.environ.get("STAND_IN_LOG"):
        with Path(path).open("a") as file:
            print(line, file=file)


class Kernel:
    def __init__(self, function):
        self.function = function
        launched[function] = set()

    def __getitem__(self, shapes):
        return functools.partial(self._launch, *shapes)

    def _launch(self, blocks, threads, *arguments):
        assert math.prod(threads) <= 1024 and min(blocks) > 0 and max(blocks[1:]) < 2**16
        assert all(type(side) is int for side in (*blocks, *threads))
        arguments = unwrapped(arguments)
        assert all(each.flags.c_contiguous for each in arguments if isinstance(each, np.ndarray))
        launched[self.function].add(tuple(map(numba.typeof, arguments)))
        log(self.function.__name__)
        if _SIMULATED:
            REAL_JIT(self.function)[blocks, threads](*arguments)
        else:
            self._loop(np.multiply(blocks, threads), np.empty((2, 128), np.float32), arguments)

    @functools.cached_property
    def _loop(self):
        name, source = self.function.__name__, inspect.getsource(self.function).partition("\n")[2]
        source = source.replace("(", "(place, local, ", 1)
        source = source.replace("cuda.grid(3)", "place").replace("cuda.grid(1)", "place[0]")
        names, rows = dict(self.function.__globals__), itertools.count()
        local_array = re.compile(r"cuda\.local\.array\((\w+), np.float32\)")
        source = local_array.sub(lambda found: f"local[{next(rows)}, :{found[1]}]", source)
        loop = f"loop_{digest(self.function.__module__, source, _gpu_sources())}"
        source += _LOOP.format(loop=loop, thread=name)
        # Only what has a file can be cached, and each test starts several processes.
        if not (file := Path(__file__).with_name("__pycache__") / f"{loop}.txt").exists():
            file.parent.mkdir(exist_ok=True)
            with replacing(file, str(os.getpid())) as scratch:
                scratch.write_text(source)
        exec(compile(source, file, "exec"), names)
        names[name] = numba.njit(boundscheck=True, forceinline=True, _nrt=False)(names[name])
        cache_on_disk(compiled := numba.njit(nogil=True, _nrt=False)(names[loop]))
        return compiled


@functools.cache
def _gpu_sources():
    return [file.read_text() for file in sorted(Path(kernels.__file__).with_name("gpu").glob("*.py"))]
