"""Kill `submit`, or fill its disk, at each of its file operations, while a real SLURM holds all jobs back.

The user then makes room and submits again. Exactly one driver must be waiting, with the whole request. Every so many
trials it is let go, and must give the project that an undisturbed one gives. It needs root.
"""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

from fault_processes import Event, Moment, command_line
from fault_trials import DISK, DRIVER, Place, users_place
from faults import contents, write_inputs
from harness import arguments, header, row

from mummyseg.driver.run_record import RunRecord
from mummyseg.execution.sbatch import cancel, job_name, jobs_of
from mummyseg.project.folder import Project


def set_partition(state: str) -> None:
    names = subprocess.run(["sinfo", "-ho", "%R"], check=True, capture_output=True, text=True).stdout.split()
    for name in names:
        subprocess.run(["scontrol", "update", f"partition={name}", f"state={state}"], check=True)


def submitted(place: Place, words: list[str], kind: str = "", count: int = 0) -> tuple[int, str, int]:
    """Its status, what it printed, and its file operations. The fault strikes before the one of this `count`."""
    driver = place.driver(partial(command_line, words, None))
    if kind:
        driver.aim_at(Moment(Event.WRITE, count))
    with driver.running():
        if kind and driver.held():
            os.kill(driver.pid, signal.SIGKILL) if kind == DRIVER else place.disk.fill(0)
            driver.release()
        status, log = driver.wait(), driver.log.read_text()
    place.make_room()
    assert "Traceback" not in log, log
    return status, log, driver.counts[Event.WRITE]


def finished(project: Project) -> dict[str, str]:
    set_partition("up")
    while jobs_of(job_name(project.jobs)):
        time.sleep(1)
    set_partition("down")
    return contents(project)


def main() -> None:
    options = arguments(__doc__, needs_data=False, every=16)
    with users_place(options.scratch) as place:
        (profile := place.nodes.profile()).write_text(f"{profile.read_text()}driver: {{cores: 1, memory: 2GiB}}\n")
        given = write_inputs(options.scratch, (64, 48, 48))
        words = list(map(str, ("submit", options.scratch / "scan.tif", "project", *given, "--cluster", profile)))
        set_partition("down")
        place.start_from(None)
        project, (_, _, operations) = Project(Path("project").absolute()), submitted(place, words)
        request, expected = RunRecord.read(project.jobs / "request.json").completed, finished(project)
        header("Fault", "Trials", "In which it struck", "Run to their end")
        for kind in (DRIVER, DISK):
            struck = 0
            for count in range(1, operations + 1):
                place.start_from(None)
                struck += bool(submitted(place, words, kind, count)[0])
                status, log, _ = submitted(place, words)
                assert not status or "is already working" in log, (kind, count, log)
                assert len(jobs_of(job_name(project.jobs))) == 1, (kind, count, log)
                assert RunRecord.read(project.jobs / "request.json").completed == request, (kind, count)
                if (operations - count) % options.every:
                    cancel(job_name(project.jobs))
                else:
                    assert finished(project) == expected, (kind, count)
            row(kind, operations, struck, -(-operations // options.every))


if __name__ == "__main__":
    main()
