"""The driver's own time and memory, from blocks that do nothing: on real Dask, and then with simulated workers."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness import arguments, header, row
from simulated import STEPS, InProcess

from mummyseg.core.geometry import Box, Shape
from mummyseg.core.keys import digest
from mummyseg.execution.ledger import Ledger
from mummyseg.execution.local import Local
from mummyseg.execution.runner import Block, Runner, Written, block_grid
from mummyseg.project.folder import Project


def grid_of(count: int) -> Shape:
    """Whole hundreds, in layers of up to 100×100 blocks."""
    rows = min(count // 100, 100)
    if not rows or count % (100 * rows):
        raise SystemExit(f"{count} blocks do not fill layers of up to 100×100.")
    return count // (100 * rows), rows, 100


def cost(work: Callable[[], object], count: int) -> tuple[float, float]:
    """This process's CPU ms per block, and its peak MiB."""
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started) / count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def on_dask(count: int, folder: Path) -> tuple[float, float]:
    """The scheduler runs in this process, as it does in a driver."""
    with Runner(Local()) as runner:
        runner.gather("warm-up", [partial(Written, ())] * 100)
        whole = Box.of(grid_of(count))
        blocks = block_grid(whole, (1, 1, 1), lambda box: Block(str(box), digest(box.start), partial(Written, ())))
        return cost(partial(runner.write_blocks, Ledger(folder, "empty"), folder, [blocks], {}), count)


def simulated(step: str, count: int, folder: Path) -> tuple[float, float]:
    with Runner(InProcess()) as runner:
        return cost(partial(STEPS[step], Project(folder), runner, grid_of(count)), count)


def in_new_process(function: Callable[..., tuple[float, float]], *values: object) -> tuple[float, float]:
    """So that the peak is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *values).result()


def main() -> None:
    """A size of 0 leaves a table out."""
    options = arguments(__doc__, needs_data=False, dask=(1000, 10_000), blocks=(10_000, 100_000, 1_000_000))
    header("Blocks on Dask", "The driver's CPU ms per block", "The driver's peak MiB")
    for count in filter(None, options.dask):
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            milliseconds, peak = in_new_process(on_dask, count, Path(folder))
        row(f"{count:,}", f"{milliseconds:.2f}", f"{peak:.0f}")
    header("Simulated blocks", *STEPS)
    for count in filter(None, options.blocks):
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            costs = [in_new_process(simulated, step, count, Path(folder)) for step in STEPS]
        row(f"{count:,}", *(f"{peak:.0f} MiB, {milliseconds:.3f} ms" for milliseconds, peak in costs))


if __name__ == "__main__":
    main()
