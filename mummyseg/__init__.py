"""Segment huge CT volumes from a few labelled slices."""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import MummysegError

if TYPE_CHECKING:
    from mummyseg.flows.api import (
        classical,
        compare,
        demo,
        evaluate,
        export,
        ingest,
        load_model,
        measure,
        plan,
        report,
        retry,
        run,
        segment,
        status,
        submit,
        suggest,
        train,
        tune,
        ui,
        unwrap,
        verify,
    )

__all__ = [
    "MummysegError",
    "classical",
    "compare",
    "demo",
    "evaluate",
    "export",
    "ingest",
    "load_model",
    "measure",
    "plan",
    "report",
    "retry",
    "run",
    "segment",
    "status",
    "submit",
    "suggest",
    "train",
    "tune",
    "ui",
    "unwrap",
    "verify",
]


def __getattr__(name: str) -> Any:
    # On demand, so that `--help`, workers and the array code need not import Dask and Zarr through here.
    if name not in __all__:
        raise AttributeError(f"module 'mummyseg' has no attribute {name!r}")
    return getattr(importlib.import_module(".flows.api", __name__), name)
