"""NumPy in CuPy's place, as strict as CuPy: arrays of the card and of the host do not mix, a function must
exist in CuPy and take the same arguments there, and the card's memory is limited."""

import contextlib
import inspect
import os
import weakref
from dataclasses import dataclass, field

import cupy
import numpy as np

_CUPY = dict(vars(cupy))


@dataclass
class Card:
    size: int = int(float(os.environ.get("STAND_IN_BYTES", 8e9)))
    used: int = 0
    peak: int = 0
    uploads: list = field(default_factory=list)
    downloads: list = field(default_factory=list)
    _held: set = field(default_factory=set)

    def hold(self, array):
        while getattr(array, "base", None) is not None and not isinstance(array.base, bytes | memoryview):
            array = array.base
        if id(array) not in self._held:
            if self.used + array.nbytes > self.size:
                raise cupy.cuda.memory.OutOfMemoryError(array.nbytes, self.used)
            self._held.add(id(array))
            self.used += array.nbytes
            self.peak = max(self.peak, self.used)
            weakref.finalize(array, self._free, id(array), array.nbytes)

    def _free(self, key, size):
        self._held.discard(key)
        self.used -= size


card = Card()


class OnCard(np.lib.mixins.NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, values):
        card.hold(values)
        self.values = values

    def get(self, stream=None, out=None):
        card.downloads.append((self.values.dtype, self.values.shape))
        out = np.empty(self.values.shape, self.values.dtype) if out is None else out
        np.copyto(out, self.values, casting="no")
        return out

    def __array__(self, *_, **__):
        raise TypeError("an array of the card was taken for one of the host")

    def __array_function__(self, function, _, arguments, options):
        return call(function.__name__, arguments, options)

    def __array_ufunc__(self, function, method, *arguments, **options):
        assert method == "__call__" and options.keys() <= {"out", "dtype"}
        return call(function.__name__, arguments, options)

    def __getattr__(self, name):
        if name.startswith("__") or not hasattr(_CUPY["ndarray"], name):
            raise AttributeError(name)
        if not callable(found := getattr(self.values, name)):
            return wrapped(found)
        return lambda *arguments: wrapped(found(*unwrapped(arguments)))

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return map(wrapped, self.values)

    def __getitem__(self, where):
        return wrapped(self.values[unwrapped(where)])

    def __setitem__(self, where, values):
        self.values[unwrapped(where)] = unwrapped(values)


class Stream(contextlib.AbstractContextManager):
    """All is done at once here, so there is nothing to wait for."""

    def __init__(self, non_blocking=False):
        pass

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("an array of the host was mixed with those of the card")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrapped, value))
    return value.values if isinstance(value, OnCard) else value


def wrapped(value):
    if isinstance(value, tuple | list):
        return type(value)(map(wrapped, value))
    return OnCard(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def call(name, arguments, options):
    with contextlib.suppress(ValueError):  # Compiled functions have no signature.
        inspect.signature(_CUPY[name]).bind(*arguments, **options)
    if name == "asarray" and not isinstance(arguments[0], OnCard):
        values = np.array(*arguments, **options)
        card.uploads.append((values.dtype, values.shape))
        return OnCard(values)
    result = getattr(np, name)(*unwrapped(arguments), **{key: unwrapped(value) for key, value in options.items()})
    if name.startswith("empty"):
        result.fill(np.nan if result.dtype.kind == "f" else 111)  # So that what is left unwritten shows.
    return wrapped(result)


def replace_functions_of(module):
    module.lib.stride_tricks.as_strided = lambda view, *form: OnCard(
        np.lib.stride_tricks.as_strided(view.values, *form)
    )
    for name, value in _CUPY.items():
        if callable(value) and not isinstance(value, type) and callable(getattr(np, name, None)):
            setattr(module, name, lambda *arguments, _name=name, **options: call(_name, arguments, options))
