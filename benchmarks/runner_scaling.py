"""The block runner's own cost, from blocks that do nothing, on real Dask."""

import multiprocessing
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import arguments, header, row

from mummyseg.core.keys import digest
from mummyseg.execution.ledger import Ledger
from mummyseg.execution.local import Local
from mummyseg.execution.runner import Block, Runner, Written


def run(count: int, scratch: Path) -> None:
    """The scheduler runs in this process, as it does in a driver."""
    with Runner(Local()) as runner, tempfile.TemporaryDirectory(dir=scratch) as folder:
        runner.gather("warm-up", [partial(Written, ())] * 100)
        started, cpu = time.monotonic(), time.process_time()
        blocks = [Block(str(index), digest(index), partial(Written, ())) for index in range(count)]
        runner.write_blocks(Ledger(Path(folder), "empty"), Path(folder), [blocks], {})
        milliseconds = (
            1000 * (now - then) / count for now, then in ((time.monotonic(), started), (time.process_time(), cpu))
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        row(f"{count:,}", *(f"{each:.2f}" for each in milliseconds), f"{peak:.0f}")


def main() -> None:
    options = arguments(__doc__, blocks=(1000, 10_000, 100_000))
    header("Blocks", "ms per block", "The driver's CPU ms per block", "The driver's peak MiB")
    for count in options.blocks:
        process = multiprocessing.get_context("spawn").Process(target=run, args=(count, options.scratch))
        process.start()
        process.join()
        assert process.exitcode == 0


if __name__ == "__main__":
    main()
