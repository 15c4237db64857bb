"""Calling SLURM's commands, each within a time limit and whatever the user's variables would make of it."""

import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import ResourceError
from ..core.keys import digest

SECONDS_TO_ANSWER = 30
VARIABLES = "^(SBATCH|SALLOC|SRUN|SQUEUE|SCANCEL|SCONTROL|SINFO|SACCT|SLURMD?)_"
"""They override a script's own lines, filter what is listed, or describe the job that this process is in."""

_CONNECTION = "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET", "SLURM_JWT", "SLURM_CLUSTERS"
# Sites tell their users to export these. With each option's letter.
_DEFAULTS = {"account": "A", "partition": "p", "qos": "q", "constraint": "C", "reservation": "", "wckey": ""}
_BUSY = re.compile(r"timed out|unable to contact|temporarily|zero bytes|try again|connection refused", re.IGNORECASE)
_SECONDS_TO_CANCEL = 5


class Refused(ResourceError):
    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        """In SLURM's words."""


class Unanswered(ResourceError):
    """The controller is busy or down, so the same command may work later."""


def slurm(*command: str, script: str = "", seconds: float | None = None) -> str:
    return _run(command, script, seconds).stdout


def _run(command: tuple[str, ...], script: str, seconds: float | None = None) -> subprocess.CompletedProcess[str]:
    name, seconds, variables = command[0], seconds or SECONDS_TO_ANSWER, environment(script)
    if not shutil.which(name):
        raise Refused(f"There is no `{name}` here. Run this on a SLURM login node, or leave out --cluster.")
    try:
        process = subprocess.run(
            command, input=script, capture_output=True, text=True, errors="replace", env=variables, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise Unanswered(f"SLURM did not answer `{name}` within {seconds:g} s. Try again later.") from None
    if not process.returncode:
        return process
    cause = " ".join(process.stderr.split()).rstrip(".")
    if _BUSY.search(cause):
        raise Unanswered(f"SLURM did not answer `{name}`: {cause}. Try again later.")
    raise Refused(f"SLURM refused `{name}`: {cause}. Check the cluster profile.", cause)


def kept_variables(script: str = "") -> list[str]:
    """Of `VARIABLES`: how to reach the controller, and defaults for what the script leaves open."""
    return [*_CONNECTION, *(f"SBATCH_{option.upper()}" for option in _DEFAULTS if not _directive(script, option))]


def environment(script: str = "") -> dict[str, str]:
    """For a command of SLURM's, and so for any job that it starts."""
    kept = kept_variables(script)
    variables = {name: value for name, value in os.environ.items() if name in kept or not re.match(VARIABLES, name)}
    if clusters := os.environ.get("SBATCH_CLUSTERS"):  # So that squeue and scancel look where the jobs went.
        variables["SLURM_CLUSTERS"] = clusters
    return variables


def asked_for(script: str, option: str) -> str | None:
    """The account, partition or qos that a script would be sent with."""
    return _directive(script, option) or os.environ.get(f"SBATCH_{option.upper()}")


def _directive(script: str, option: str) -> str | None:
    short = f"|-{_DEFAULTS[option]} *" if _DEFAULTS[option] else ""
    values: list[str] = re.findall(rf"^#SBATCH(?: .*)? (?:--{option}[= ]{short})(\S+)", script, re.MULTILINE)
    return values[-1] if values else None


def trial(script: str, *changes: str) -> str:
    """Ask whether a job would be taken, with these options changed, and give the partition that it would run in."""
    found = re.search(r"in partition (\S+)", _run(("sbatch", "--test-only", *changes), script).stderr)
    return found[1] if found else ""


def sbatch(script: str, folder: Path, log: str) -> str:
    """Start a job in the folder, and give its id. The path is an argument, never a line of the script."""
    output = f"{str(folder).replace('%', '%%')}/{log}-%j.log"
    answer = slurm("sbatch", "--parsable", f"--chdir={folder}", f"--output={output}", script=script)
    # A site's wrapper may print more.
    if not (ids := re.findall(r"^(\d+)(?:;\S+)?$", answer, re.MULTILINE) or re.findall(r"batch job (\d+)", answer)):
        raise Refused(f"`sbatch` gave no job's id, but: {answer.strip()[:200]}. Ask your site what it means.")
    return str(ids[-1])


def job_name(folder: Path) -> str:
    """Of the driver whose scripts and logs are in this folder, by whichever path that is reached."""
    return f"mummyseg-{digest(str(folder.resolve()))[:8]}"


@dataclass(frozen=True)
class Job:
    id: str
    role: str
    """driver or worker."""
    state: str
    """SLURM's word, such as PENDING or RUNNING."""
    where: str
    """Its nodes, or why it waits."""


def listed(*filters: str, seconds: float | None = None) -> list[Job]:
    """This user's jobs that pass these options of `squeue`."""
    # Without --all, those in a hidden partition would be left out.
    answer = slurm("squeue", "--me", "--all", "--noheader", "--format=%A|%j|%T|%R", *filters, seconds=seconds)
    rows = re.findall(r"^(\d{1,20})\|(.*)\|([A-Z_]+)\|(.*)$", answer, re.MULTILINE)
    return [Job(job, "worker" if name.endswith("-worker") else "driver", *rest) for job, name, *rest in rows]


def queued(name: str) -> set[str]:
    """The ids of this user's waiting and running jobs of that name."""
    return {job.id for job in listed(f"--name={name}")}


def jobs_of(name: str) -> list[Job]:
    """This user's driver jobs of that name, and their worker jobs. Workers within a driver's allocation have none."""
    return sorted(listed(f"--name={name},{name}-worker"), key=lambda job: (job.role, int(job.id)))


def send_cancel(name: str) -> None:
    slurm("scancel", "--me", f"--name={name}")


def cancel(name: str) -> None:
    """End this user's jobs of that name, and any successor that one of them is queueing just now."""
    send_cancel(name)
    deadline = time.monotonic() + _SECONDS_TO_CANCEL
    with suppress(ResourceError):
        while time.monotonic() < deadline and (left := listed(f"--name={name}", seconds=_SECONDS_TO_CANCEL)):
            if any(job.state != "COMPLETING" for job in left):
                send_cancel(name)
            time.sleep(0.3)
