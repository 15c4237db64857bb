"""Time every command on a generated, wrapped human: as typed, in Python, as a flow, from the viewer, and its peer.

A flow reports to a Prefect server that is already running. The viewer's time is from its panel's start of the job
until the panel has the result.
"""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from harness import HERE, Measured, arguments, header, measure, row
from mummyseg.flows.server import set_safe_defaults
from mummyseg.flows.server_process import Server
from peers import MOST_VOXELS, PEERS

from mummyseg.datasets.wrappings import generate_wrapped_human
from mummyseg.imaging.volumes import mirror

SIZES = {"small": (60, 160), "tenth": (200, 512), "large": (2000, 512), "double": (4000, 512)}
_GENERATED_SLICES, _LABELLED, _SEED = 200, 20, 47
_IN_THE_PANEL = {"train", "segment", "report", "check", "suggest", "measure", "export", "split", "unwrap", "status"}
_FROM_THE_PANEL = """
import sys, time
from qtpy.QtWidgets import QApplication
from mummyseg.viewer.jobs import Job, command

program, job, started, outputs = QApplication([]), Job(), time.time(), []
job.start("", [command(*sys.argv[1:])], outputs.append)
while job.is_running:
    program.processEvents()
    time.sleep(0.01)
print(time.time() - started) if outputs else sys.exit(job.message.text())
"""

Call = tuple[str, list[Path], dict[str, object]]
"""A command's name, its paths and its options."""


def generated(folder: Path, depth: int, side: int) -> str:
    """Writes the scan, its labels and a few slices of them, and gives the voxel size. A long scan is mirrored."""
    if not (folder / "size.txt").exists():
        folder.mkdir(exist_ok=True)
        scan, truth, (step, pixel) = generate_wrapped_human((min(depth, _GENERATED_SLICES), side), _SEED)
        order, rng = mirror(np.arange(depth), len(scan)), np.random.default_rng(_SEED)
        chosen = (np.arange(_LABELLED) * 0.618 % 1 * depth).astype(int)
        pages = {
            "scan": (scan[z] + rng.integers(-8, 9, scan.shape[1:], np.int16) for z in order),
            "truth": (truth[z] for z in order),
            "labels": (truth[z] * (at in chosen) for at, z in enumerate(order)),
        }
        for name, images in pages.items():
            kind = {"dtype": "int16"} if name == "scan" else {"dtype": "uint8", "compression": "zlib"}
            tifffile.imwrite(folder / f"{name}.tif", images, shape=(depth, side, side), bigtiff=True, **kind)
        (folder / "size.txt").write_text(f"{step:.3f},{pixel:.3f},{pixel:.3f}mm")
    return (folder / "size.txt").read_text()


def calls(data: Path, work: Path, size: str) -> dict[str, Call]:
    project, whole, labels = [work / "project"], [data / "scan.tif", work / "whole"], {"labels": data / "labels.tif"}
    # Commands that read a result take the generated labels, as their peers do.
    truth, model = {"result": "imported"}, {"model": work / "project/model.mummyseg", "voxel_size": size}
    exports = ("a.tif", "a.nii.gz", "a.ome.zarr", "a.glb")
    return {
        "ingest": ("ingest", [data / "scan.tif", *project], {"voxel_size": size}),
        "train": ("train", project, labels | {"preset": "default"}),
        "plan": ("plan", project, {}),
        "segment": ("segment", project, {}),
        "import-labels": ("import-labels", [*project, data / "truth.tif"], {}),
        "evaluate": ("evaluate", project, {"labels": data / "truth.tif"}),
        **{f"export {name}": ("export", [*project, work / name], truth) for name in exports},
        "measure": ("measure", project, truth),
        "measure --thickness": ("measure", project, truth | {"thickness": True, "only": 6}),
        "split": ("split", project, truth | {"only": 6}),
        "figure": ("figure", [*project, work / "a.png"], truth),
        "report": ("report", project, {}),
        "check": ("check", project, {"points": 300}),
        "suggest": ("suggest", project, {}),
        "status": ("status", project, {}),
        "verify": ("verify", project, {}),
        "retry": ("retry", project, {}),
        "tune": ("tune", project, labels | {"trials": 20}),
        "compare": ("compare", project, labels | {"presets": "fast,default", "folds": 2}),
        "unwrap": ("unwrap", project, {}),
        **{f"classical {each}": ("classical", project, {"method": each}) for each in ("threshold", "kmeans", "hmm")},
        "submit": ("submit", whole, labels | {"dry_run": True}),
        "run": ("run", whole, labels | {"voxel_size": size}),
        "run again": ("run", whole, labels | {"voxel_size": size}),
        "batch": ("batch", whole[:1], model | {"out": work / "study"}),
    }


def flags_of(options: dict[str, object]) -> list[str]:
    return [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]


def as_command(name: str, paths: list[Path], options: dict[str, object], **place: object) -> tuple[float, Measured]:
    run = measure("-m", "mummyseg", name, *paths, *flags_of(options), **place)
    return run.seconds, run


def as_function(name: str, paths: list[Path], options: dict[str, object]) -> tuple[float, Measured]:
    """In a new process, but without the import, which a program pays once."""
    options = {key: value if isinstance(value, int) and key != "only" else str(value) for key, value in options.items()}
    name, given = name.replace("-", "_"), list(map(str, paths))
    call = f"{name}(*{[given] if name == 'batch' else given}, **{options})"
    run = measure("-c", f"from mummyseg import {name}; from time import time; t = time(); {call}; print(time() - t)")
    return float(run.output), run


def from_viewer(name: str, paths: list[Path], options: dict[str, object]) -> tuple[float, Measured] | None:
    if name not in _IN_THE_PANEL:
        if name in ("ingest", "import-labels"):  # The others build on these.
            as_command(name, paths, options)
        return None
    offscreen = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    run = measure("-c", _FROM_THE_PANEL, name, *paths, *flags_of(options), env=offscreen)
    return float(run.output), run


@contextmanager
def prefect_server(home: Path) -> Iterator[dict[str, str]]:
    """The environment in which commands report to it."""
    set_safe_defaults()
    server = Server(environment=os.environ | {"PREFECT_HOME": str(home)})
    try:
        server.wait()
        yield server.environment
    finally:
        server.stop()


def time_all(data: Path, size: tuple[int, int], interfaces: list[str], titles: list[str], flow: dict[str, str]) -> None:
    """The cells of a row are timed one after another, so that they compare."""
    voxel_size, voxels = generated(data, *size), size[0] * size[1] ** 2
    ways = {
        "command": as_command,
        "function": as_function,
        "flow": partial(as_command, env=flow),
        "viewer": from_viewer,
    }
    for interface in interfaces if "ingest" in titles else ():
        shutil.rmtree(data / interface, ignore_errors=True)

    def cell(title: str, interface: str) -> str:
        if interface != "peer":
            timed = ways[interface](*calls(data, data / interface, voxel_size)[title])
        elif title in PEERS and voxels <= MOST_VOXELS.get(title, math.inf):
            timed = (run := measure(HERE / "peers.py", title, data, data / interface)).seconds, run
        else:
            timed = None
        return f"{timed[0]:.1f} ({timed[1].cpu_seconds:.1f}, {timed[1].peaks()[1]:.1f})" if timed else ""

    header(f"{voxels:.1e} voxels: seconds (CPU seconds, GiB)", *interfaces)
    for title in titles:
        row(f"`{title}`", *(cell(title, interface) for interface in interfaces))


def main() -> None:
    every, interfaces = tuple(calls(Path(), Path(), "")), ("command", "function", "flow", "viewer", "peer")
    options = arguments(__doc__, False, sizes=tuple(SIZES), interfaces=interfaces, commands=every)
    with prefect_server(options.scratch / "prefect") as flow:
        for size in options.sizes:
            time_all(options.scratch / size, SIZES[size], options.interfaces, options.commands, flow)


if __name__ == "__main__":
    main()
