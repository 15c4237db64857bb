"""A seeded fault campaign: break `mummyseg run` at random moments, and resume as a user would.

Every run must end byte-identical to an undisturbed one, and no intact block that was recorded as done may be
written again. The full disk is a small tmpfs, which needs root. Random moments may be missed, so the tests instead
hold the driver within each stage until its fault has struck.
"""

import contextlib
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import psutil
import tifffile
import yaml
from gate import Gate
from harness import arguments, header, row
from mummyseg.flows.server import set_safe_defaults
from mummyseg.flows.server_process import Server
from small_disk import Disk

from mummyseg.core.keys import file_digest
from mummyseg.datasets.generate import generate_mummy
from mummyseg.execution.ledger import Ledger
from mummyseg.project.folder import Project
from mummyseg.project.status import STAGES, status

KINDS = ("killed worker", "killed driver", "full disk", "damaged shard", "stopped server")
MOMENTS = (*STAGES, "report")
_SURVIVED = {"killed worker", "stopped server"}
_SETTINGS = {
    "features": [{"kind": "gaussian", "sigmas": [1]}, {"kind": "histogram", "radius": 2, "bins": 8, "scale": 1}],
    "classifier": {"kind": "xgboost", "rounds": 10, "depth": 4},
    "samples_per_class": 3000,
    "folds": 2,
    "islands": 10,
    "shortcut": None,
}


def write_inputs(folder: Path, shape: tuple[int, int, int]) -> list[object]:
    """The options of `run`, after the scan's path."""
    scan, labels = generate_mummy(shape)
    labels[[z for z in range(shape[0]) if z % (shape[0] // 4) != shape[0] // 8]] = 0
    for name, volume in (("scan", scan), ("labels", labels)):
        tifffile.imwrite(folder / f"{name}.tif", volume, photometric="minisblack")
    (folder / "settings.yaml").write_text(yaml.safe_dump(_SETTINGS))
    return ["--labels", folder / "labels.tif", "--config", folder / "settings.yaml", "--block-size", "32"]


def contents(project: Project) -> dict[str, str]:
    """Of the images and the model. Records and the report hold times."""
    files = [project.model, *project.root.glob("*.zarr/**/*")]
    return {file.relative_to(project.root).as_posix(): file_digest(file) for file in files if file.is_file()}


def _is_worker(process: psutil.Process) -> bool:
    try:
        return "--multiprocessing-fork" in process.cmdline()
    except psutil.Error:  # It has just ended.
        return False


class Prefect:
    """A server that is started again after each kill."""

    def __init__(self, folder: Path) -> None:
        set_safe_defaults()
        folder.mkdir(exist_ok=True)
        self.folder, self._server = folder, None

    def environment(self) -> dict[str, str]:
        if not self._server:
            self._server = Server(environment=os.environ | {"PREFECT_HOME": str(self.folder)})
            self._server.wait()
        return self._server.environment

    def close(self) -> bool:
        server, self._server = self._server, None
        if server:
            server.process.kill()
            server.stop()
        return bool(server)


class Run:
    """One project, from nothing to whole."""

    def __init__(self, project: Project, command: list[object], server: Prefect, disk: Disk | None, seed: int) -> None:
        self.gate = Gate(server.folder)
        self.project, self.server, self.disk, self.rng = project, server, disk, random.Random(seed)
        self.command, self.log = ["run", command[0], project.root, *command[1:]], server.folder / "driver.log"
        self.written: dict[str, int] = {}
        """When each file of a recorded block was written."""
        self.faults = self.resumes = 0

    def begin(self) -> None:
        self.driver = self._start(self.command)

    def suffer(self, kind: str, moment: str, seconds: float | None, then: str = "") -> str | None:
        """Make the fault within `seconds` of the moment, and say in which stage it fell, if it could be made.

        Without `seconds`, the driver is held at the gate, which moves on to the moment `then`.
        """
        while not (self.gate.holds(self.driver) if seconds is None else self._has_reached(moment)):
            if self.driver.poll() is not None:
                if not self._ended_badly():
                    return None
                self._resume()
            time.sleep(0.005)
        time.sleep(self.rng.uniform(0, seconds or 0))
        stage = self._stage()
        if has_struck := self.driver.poll() is None and getattr(self, f"_{kind.replace(' ', '_')}")():
            self.suffered.add(kind)
            self.faults += 1
        if has_struck and kind in ("killed driver", "full disk"):
            self.gate.set("")
            self.driver.wait()
            assert seconds is not None or self.driver.returncode, f"the run never met the {kind}"
        self.gate.set(then)
        return stage if has_struck else None

    def finish(self) -> None:
        self.driver.wait()
        while self._ended_badly():
            self._resume()
            self.driver.wait()
        if self._start(["verify", self.project.root]).wait():
            assert not self._start(["retry", self.project.root]).wait(), self.log.read_text()
        assert status(self.project).complete and self.project.report.exists()
        self._note_recorded_files()

    def _start(self, command: list[object]) -> subprocess.Popen:
        environment = self.server.environment()
        self.started, self.suffered = time.time_ns(), set[str]()
        with self.log.open("w") as log:
            arguments = [sys.executable, *self.gate.program, *map(str, command)]
            return subprocess.Popen(arguments, env=environment, stdout=log, stderr=log)

    def _ended_badly(self) -> bool:
        if self.disk:
            self.disk.make_room()
        log = self.log.read_text()
        assert "Traceback" not in log, log
        assert not self.driver.returncode or self.suffered - _SURVIVED or "verify" in log, log
        self._note_recorded_files()
        return bool(self.driver.returncode)

    def _resume(self) -> None:
        self.resumes += 1
        assert self.resumes <= 2 * self.faults, self.log.read_text()
        if "mummyseg verify" in self.log.read_text():
            self._start(["verify", self.project.root]).wait()
        self.driver = self._start(self.command)

    def _has_reached(self, moment: str) -> bool:
        """Whether this driver has begun that stage or a later one."""
        if self.driver.poll() is not None:
            return False
        ledgers = [self.project.records / f"{stage}.jsonl" for stage in STAGES[min(MOMENTS.index(moment), 3) :]]
        has_begun = any(path.exists() and path.stat().st_mtime_ns > self.started for path in ledgers)
        return has_begun and MOMENTS.index(self._stage()) >= MOMENTS.index(moment)

    def _stage(self) -> str:
        return next((stage for stage in STAGES if not Ledger(self.project.records, stage).whole), "report")

    def _recorded(self) -> Iterator[tuple[Path, list[str]]]:
        """The place and the files of each block that is recorded as done and is intact."""
        for stage in STAGES:
            for done in Ledger(self.project.records, stage).done.values():
                for place in (self.project.root, self.project.staging.root):
                    with contextlib.suppress(FileNotFoundError):  # It was published just now.
                        if done.is_intact(place):
                            yield place, list(done.files)

    def _note_recorded_files(self) -> None:
        for place, names in self._recorded():
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    written = (place / name).stat().st_mtime_ns
                    assert self.written.setdefault(name, written) == written, f"{name} was computed again"

    def _killed_worker(self) -> bool:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self.driver.pid).children(recursive=True)
            if workers := [child for child in children if _is_worker(child)]:
                self.rng.choice(workers).kill()
                return True
        return False

    def _killed_driver(self) -> bool:
        self.driver.kill()
        return True

    def _full_disk(self) -> bool:
        if self.disk:
            self.disk.fill()
        return bool(self.disk)

    def _damaged_shard(self) -> bool:
        blocks = [(place, names) for place, names in self._recorded() if "/c/" in names[0]]
        if not blocks:
            return False
        place, names = self.rng.choice(blocks)
        file, how = place / self.rng.choice(names), self.rng.choice(["delete", "truncate", "alter"])
        for name in names:
            self.written.pop(name, None)
        with contextlib.suppress(FileNotFoundError), file.open("r+b") as shard:
            at = self.rng.randrange(len(content := shard.read()))
            shard.seek(at)
            {"delete": file.unlink, "truncate": shard.truncate, "alter": lambda: shard.write(bytes([content[at] ^ 1]))}[
                how
            ]()
            return True
        return False

    def _stopped_server(self) -> bool:
        return self.server.close()


def campaign(
    scratch: Path, rounds: Iterator[list[tuple[str, str]]], shape: tuple[int, int, int], is_held: bool = False
) -> Iterator[Counter]:
    """Each round is a run with its faults, as kind and moment. Gives the count of faults made so far.

    If `is_held`, the driver waits for each fault, whose moment must be a stage.
    """
    command, made = [scratch / "scan.tif", *write_inputs(scratch, shape)], Counter()
    with contextlib.closing(Prefect(scratch / "prefect")) as server, Disk.if_possible(scratch / "disk") as disk:
        project = Project(scratch / "disk/project")
        for _ in range(1 if is_held else 2):  # Random moments go by times that compiling would stretch.
            shutil.rmtree(project.root, ignore_errors=True)
            (run := Run(project, command, server, disk, 0)).begin()
            run.finish()
        expected, stages = contents(project), status(project).stages
        for seed, faults in enumerate(rounds):
            shutil.rmtree(project.root)
            run, counts = Run(project, command, server, disk, seed), Counter(moment for _, moment in faults)
            due = sorted(faults, key=lambda fault: MOMENTS.index(fault[1]))
            gates = [moment if is_held else "" for _, moment in due] + [""]
            run.gate.set(gates[0])
            run.begin()
            try:
                for (kind, moment), then in zip(due, gates[1:], strict=True):
                    seconds = stages[moment].seconds if moment in stages else 0.2
                    if stage := run.suffer(kind, moment, None if is_held else seconds / counts[moment], then):
                        made[kind, stage] += 1
                run.finish()
            finally:
                run.driver.kill()
            different = {name for name, _ in contents(project).items() ^ expected.items()}
            assert not different, f"run {seed}: {sorted(different)}"
            yield made


def main() -> None:
    options = arguments(__doc__, faults=100, seed=0, shape=(320, 96, 96))
    rng = random.Random(options.seed)

    def rounds() -> Iterator[list[tuple[str, str]]]:
        """Every kind meets every moment twice in five rounds."""
        while True:
            kinds = rng.sample(KINDS, len(KINDS))
            for shift in range(len(KINDS)):
                yield [
                    (kinds[(at + shift + step) % len(KINDS)], moment)
                    for at, moment in enumerate(MOMENTS)
                    for step in (0, 2)
                ]

    with contextlib.closing(campaign(options.scratch, rounds(), tuple(options.shape))) as progress:
        for runs, made in enumerate(progress, 1):
            print(f"{runs} runs with {made.total()} faults ended byte-identical, with no block redone.", flush=True)
            if made.total() >= options.faults:
                break
    header("Fault", *MOMENTS)
    for kind in KINDS:
        row(kind, *(made[kind, stage] for stage in MOMENTS))


if __name__ == "__main__":
    main()
