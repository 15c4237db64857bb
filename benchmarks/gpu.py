"""Check the GPU path against the CPU's, and time both: each kernel, a resident block, and `segment` end to end.

It generates its own scan, and exits with 1 if results differ. `--parts kernels` needs NumPy, Numba and CuPy alone.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np
from gpu_kernels import cases
from harness import arguments, header, mummyseg, row

_CORES = len(os.sched_getaffinity(0))
_CPU_TILE = (32, 64, 256)
_LEAST_EQUAL = 0.9999


def pace(work: Callable[[], object], voxels: int, repeats: int) -> float:
    """Million voxels a second, at best. The first call compiles."""
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        seconds.append(time.perf_counter() - started)
    return voxels / min(seconds[1:]) / 1e6


def on_all_cores(function: Callable, inputs: list) -> list:
    with ThreadPoolExecutor(_CORES) as threads:
        return list(threads.map(function, inputs))


def kernels(shape: tuple[int, ...]) -> Iterator[bool]:
    header("Kernel", "Largest error", "Allowed", "GPU, million voxels a second", f"{_CORES} CPU cores")
    tile = tuple(map(min, shape, _CPU_TILE))
    ragged = tuple(side + 3 for side in tile)
    for checked, small, large in zip(*(cases(each, 4, 60) for each in (ragged, tile, shape)), strict=True):
        error, resident, tiles = checked.error(), cupy.asarray(large.input), [small.input] * 2 * _CORES
        gpu = pace(lambda: large.function(resident), math.prod(shape), 3)  # noqa: B023
        cpu = pace(lambda: on_all_cores(small.function, tiles), len(tiles) * math.prod(tile), 2)  # noqa: B023
        row(large.name, f"{error:.1e}", f"{checked.tolerance:g}", f"{gpu:,.0f}", f"{cpu:,.0f}")
        yield error <= checked.tolerance


def trained(scratch: Path) -> tuple[Path, Path]:
    """The generated data set, and a default model of it."""
    import xgboost
    from scans import data_set

    folder, project = data_set("demo", scratch, scratch), scratch / "trained"
    device = "gpu" if xgboost.build_info()["USE_CUDA"] else "cpu"
    mummyseg("ingest", folder / "volume.tif", project)
    training = mummyseg("train", project, "--labels", folder / "train.tif", "--device", device)
    score = training.result["held_out"]["mean_iou"]
    print(f"\nTrained on the {device.upper()} in {training.seconds:.0f} s, to a held-out mean IoU of {score:.1f}.")
    return folder, project / "model.mummyseg"


def resident_block(folder: Path, model_file: Path, shape: tuple[int, ...]) -> Iterator[bool]:
    from scans import Mirrored

    from mummyseg.core.devices import CPU, GPU
    from mummyseg.core.geometry import Box
    from mummyseg.imaging.volumes import Levels
    from mummyseg.kernels.decisions import decide
    from mummyseg.model.file import load_model
    from mummyseg.model.grey import ScanGreys

    model, scan, block = load_model(model_file), Mirrored(folder, shape).volume(), Box.of(shape)
    levels = Levels.build(scan, max(model.reads(block, shape)))
    grey = model.grey.map_for(ScanGreys.of(scan), "same")
    expected, found = np.empty(shape, np.uint8), cupy.empty(shape, np.uint8)

    def label(volume, box, device, out):
        for region, probabilities in model.regions(volume, box, device):
            out[region.slices] = decide(probabilities)[0]

    with model.view(levels, grey, block, GPU) as volume:
        gpu = pace(lambda: label(volume, block, GPU, found), block.size, 3)
    with model.view(levels, grey, block, CPU) as volume:
        tiles = list(block.split(_CPU_TILE))
        cpu = pace(lambda: on_all_cores(lambda tile: label(volume, tile, CPU, expected), tiles), block.size, 1)
    equal = float(np.mean(found.get() == expected))
    row("Features and default model, resident block", f"{equal:.5%}", f"{gpu:,.0f}", f"{cpu:,.0f}")
    yield equal >= _LEAST_EQUAL


def end_to_end(folder: Path, model_file: Path, shape: tuple[int, ...], scratch: Path) -> Iterator[bool]:
    from scans import Mirrored

    from mummyseg.core.geometry import Box
    from mummyseg.io import store
    from mummyseg.project.folder import Project

    project, whole, paces = Project(Mirrored(folder, shape).project(scratch)), Box.of(shape), []
    results = [scratch / f"labels-{time.time_ns()}-{device}" for device in ("gpu", "cpu")]
    for device, result in zip(("gpu", "cpu"), results, strict=True):
        (project.records / "segment.jsonl").unlink(missing_ok=True)
        run = mummyseg("segment", project.root, "--model", model_file, "--grey", "same", "--device", device)
        paces.append(f"{whole.size / run.seconds / 1e6:,.0f}")
        project.segmentation.rename(result)
    found, expected = (store.open_level(result, 0) for result in results)
    boxes = list(whole.split((128, 256, 256)))
    equal = sum(on_all_cores(lambda box: np.count_nonzero(found[box.slices] == expected[box.slices]), boxes))
    row("`segment`, start-up and pyramids included", f"{equal / whole.size:.5%}", *paces)
    yield equal / whole.size >= _LEAST_EQUAL


def main() -> None:
    options = arguments(__doc__, False, parts=("kernels", "model"), block=(256, 512, 512), scan=(1024, 2048, 2048))
    block, agreed = tuple(options.block), []
    print(f"GPU: {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}")
    if "kernels" in options.parts:
        agreed += kernels(tuple(max(side // 2, 1) for side in block))
    if "model" in options.parts:
        cupy.get_default_memory_pool().free_all_blocks()
        folder, model_file = trained(options.scratch)
        header("Work", "Equal labels", "GPU, million voxels a second", f"{_CORES} CPU cores")
        agreed += resident_block(folder, model_file, block)
        cupy.get_default_memory_pool().free_all_blocks()
        agreed += end_to_end(folder, model_file, tuple(options.scan), options.scratch)
    if not agreed or not all(agreed):
        sys.exit("The GPU's results differ from the CPU's, or nothing was compared.")


if __name__ == "__main__":
    main()
