"""Compile every GPU kernel to machine code for one architecture, such as 90, as its first launch would: for the
types with which the parity cases launch it, and into the cache. Print the sizes."""

import importlib
import json
import pkgutil
import sys
from unittest.mock import MagicMock, patch

import cupy
import numpy as np
import stand_in_kernels
from gpu_kernels import cases
from numba import cuda

from mummyseg.kernels import gpu

with patch.object(stand_in_kernels.Kernel, "_loop", MagicMock()), np.errstate(all="ignore"):
    for case in cases((2, 3, 5), 1, 4):
        case.function(cupy.asarray(case.input))
launched = {(each.__module__, each.__name__): signatures for each, signatures in stand_in_kernels.launched.items()}

cuda.jit = stand_in_kernels.REAL_JIT
context = MagicMock(**{"device.compute_capability": divmod(int(sys.argv[1]), 10)})
cuda.cudadrv.devices.get_context = cuda.api.current_context = lambda *_: context
sizes = {}
for found in pkgutil.iter_modules(gpu.__path__, f"{gpu.__name__}."):
    for name, kernel in vars(importlib.reload(importlib.import_module(found.name))).items():
        if isinstance(kernel, cuda.dispatcher.CUDADispatcher) and not kernel.targetoptions.get("device"):
            codes = [kernel.compile(signature).library.get_cubin().code for signature in launched[found.name, name]]
            sizes[f"{found.name}.{name}"] = [len(code) for code in codes if code.startswith(b"\x7fELF")]
json.dump(sizes, sys.stdout)
