"""What the benchmarks share: their arguments, timed whole processes, and tables."""

import argparse
import contextlib
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
LABELLED_SETS = ("mummy", "cortex", "abdomen", "mouse-skull", "hippocampus")
GIB = 2**30


def arguments(description: str, needs_data: bool = True, **options: object) -> argparse.Namespace:
    """Each keyword is an option with its default."""
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("MUMMYSEG_TEST_DATA")
    if needs_data:
        parser.add_argument("--data", type=Path, default=data, required=not data, help="the folder that holds data/")
    parser.add_argument("--scratch", type=Path, help="keep generated scans and models here, and reuse them")
    for name, default in options.items():
        many = {"nargs": "+", "type": type(default[0])} if isinstance(default, tuple) else {"type": type(default)}
        parser.add_argument(f"--{name}", default=default, help=f"default: {default}", **many)
    parsed = parser.parse_args()
    parsed.data = parsed.data.absolute() / "data" if needs_data else None
    if not parsed.scratch:
        parsed.temporary = tempfile.TemporaryDirectory(prefix="mummyseg-benchmark-")
        parsed.scratch = Path(parsed.temporary.name)
    parsed.scratch = parsed.scratch.absolute()
    parsed.scratch.mkdir(parents=True, exist_ok=True)
    return parsed


@dataclass(frozen=True)
class Measured:
    output: str
    seconds: float
    cpu_seconds: float
    """Of the process and all that it started."""
    memory: list[tuple[float, int, int]]
    """Samples of the time, and of the resident bytes of the largest Dask worker and of all processes."""

    def peaks(self, start: float = 0, stop: float = math.inf) -> tuple[float, float]:
        """In GiB: of the largest worker, and of all processes together."""
        _, workers, totals = zip(*(sample for sample in self.memory if start <= sample[0] <= stop), strict=True)
        return max(workers) / GIB, max(totals) / GIB

    @property
    def result(self) -> dict:
        return json.loads(self.output)


def measure(
    *command: object, accepted: tuple[int, ...] = (0,), program: Sequence[object] = (sys.executable,), **place: object
) -> Measured:
    """Run Python, or another program, with these arguments. `place` is as for `Popen`, such as `cwd`."""
    cpu_before, started, memory = _children_cpu(), time.monotonic(), []
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, (*program, *command))), stdout=output, stderr=errors, **place)
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):
                driver = psutil.Process(process.pid)
                sizes = {each: each.memory_info().rss for each in (driver, *driver.children(recursive=True))}
                workers = [size for each, size in sizes.items() if "--multiprocessing-fork" in each.cmdline()]
                memory.append((time.time(), max(workers, default=0), sum(sizes.values())))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
        seconds = time.monotonic() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode not in accepted:
            sys.exit(errors.read())
        return Measured(output.read(), seconds, _children_cpu() - cpu_before, memory)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def mummyseg(*command: object) -> Measured:
    return measure("-m", "mummyseg", *command, "--json")


def trained(data_set: Path, preset: str, scratch: Path, *options: object) -> tuple[Path, Measured]:
    """A project of the data set with a model from its train.tif."""
    project = scratch / f"{data_set.name}-{preset}"
    mummyseg("ingest", data_set / "volume.tif", project)
    return project, mummyseg("train", project, "--labels", data_set / "train.tif", "--preset", preset, *options)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
