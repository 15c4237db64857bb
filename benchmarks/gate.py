"""Holding `mummyseg` within a stage, so that a fault falls there however fast or loaded the machine is.

`python gate.py FOLDER COMMAND...` is `mummyseg COMMAND...`, which waits after each block that it records in the stage
that FOLDER's gate names.
"""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

from mummyseg.execution.ledger import Ledger


class Gate:
    def __init__(self, folder: Path) -> None:
        self._stage, self._held = folder / "gate", folder / "held"
        self.program = [__file__, str(folder)]
        self._stage.touch()

    def set(self, stage: str) -> None:
        (new := self._stage.with_suffix(".new")).write_text(stage)
        new.replace(self._stage)

    def holds(self, driver: subprocess.Popen) -> bool:
        is_held = self._held.exists() and self._held.read_text() == f"{driver.pid} {self._stage.read_text()}"
        return is_held and driver.poll() is None

    def wait(self, stage: str) -> None:
        if self._stage.read_text() == stage:
            self._held.write_text(f"{os.getpid()} {stage}")
        while self._stage.read_text() == stage:
            time.sleep(0.01)


if __name__ == "__main__":
    gate, add = Gate(Path(sys.argv.pop(1))), Ledger.add

    def add_and_wait(ledger: Ledger, entry: object) -> None:
        add(ledger, entry)
        gate.wait(ledger.stage)

    Ledger.add = add_and_wait
    runpy.run_module("mummyseg", run_name="__main__")
