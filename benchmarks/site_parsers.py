"""The parsers of what a running job meets: other processes' records, and SLURM's answers and variables."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock
from uuid import UUID

from mummyseg.core.processes import Process
from mummyseg.core.progress import Progress
from mummyseg.diagnosis.first_profile import write_first_profile
from mummyseg.driver.run_record import RunRecord, StageRecord
from mummyseg.execution.allocation import Allocation
from mummyseg.execution.job_runs import JobRun
from mummyseg.execution.limits import limits_of
from mummyseg.execution.sbatch import jobs_of, sbatch
from mummyseg.project.activity import Activity, Failure
from mummyseg.project.folder import Project
from mummyseg.project.lock import Lock

_LIMITS = {
    "partition": "PartitionName=cpu\n   AllowQos=ALL QoS=part\n   MaxNodes=4 MaxTime=1-00:00:00 MinNodes=0\n",
    "config": "AccountingStorageEnforce = associations,limits,qos\nClusterName             = test\n",
    "user": "lab\n",
    "assoc": "|normal,short|short|04:00:00|9|20|cpu=32,mem=64G|node=6|4|10\n",
    "qos": "short|OverPartQOS|02:00:00|||cpu=16,gres/gpu=1||2|2|8|8|mem=128G|\npart|||||node=2|||||||\n",
}
_VARIABLES = {
    "SLURM_JOB_ID": "41",
    "SLURM_JOB_NODELIST": "gpu7,n[08-10,3]",
    "SLURM_JOB_CPUS_PER_NODE": "16,8(x4)",
    "SLURM_MEM_PER_CPU": "2000",
    "SLURM_GPUS_ON_NODE": "a100:2",
    "SLURM_RESTART_COUNT": "1",
}
_FAR_FUTURE = "2999-01-01T00:00:00Z"


def records(root: Path) -> Iterator[tuple[str, Callable[[Path], object], dict]]:
    """Names, readers of a folder, and its files. A damaged record counts as none."""
    progress = Progress("segment", total=40, done=9, steps=7, seconds=2.5)
    activity = Activity(stage="segment", progress=progress, updated=_FAR_FUTURE)
    name = str(Project(root).activity.relative_to(root))
    yield "activity", lambda at: str(Activity.of(Project(at))), {name: activity.model_dump_json()}
    stage = StageRecord(
        **dict(activity), name="segment", project="p", result="a", failures=[Failure.of("0:32", "Damaged.")]
    )
    run = RunRecord(id=UUID(int=1), command="run", options={"scan": "a"}, project="p", stages=[stage])
    yield "run", _read_run, {"run.json": run.model_copy(update={"driver": Process.of()}).model_dump_json()}
    with Lock(root / "lock").held():
        claim = next((root / "lock.owner").iterdir()).read_text()
    yield "lock", lambda at: Lock(at / "lock").is_held(), {"lock.owner/claim.json": claim}


def _read_run(folder: Path) -> None:
    if run := RunRecord.read(folder / "run.json"):
        _ = run.next_command, run.driver and run.driver.found(), run.ended("crashed", "").model_dump_json()
        _ = [(str(stage), stage.product_time(), stage.updated - run.created) for stage in run.stages]


def slurm_answers() -> Iterator[tuple[str, Callable[[Path], object], dict]]:
    """As `records`. Each file has the answer to the commands that hold its name."""

    def answered(call: Callable[[Path], object]) -> Callable[[Path], object]:
        def read(folder: Path) -> object:
            def answer(command: tuple[str, ...], *_: object) -> CompletedProcess:
                file = next((folder / word for word in command if word.isalpha() and (folder / word).exists()), None)
                return CompletedProcess(command, 0, file.read_text("utf-8", "replace") if file else "", "")

            with mock.patch("mummyseg.execution.sbatch._run", answer):
                return call(folder)

        return read

    queue = "41|a|RUNNING|n[1-2]\n42|a-worker|PENDING|(Resources)\n"
    yield "jobs", answered(lambda _: jobs_of("a")), {"squeue": queue}
    ended = {"squeue": "41   RUNNING   1\n42   PENDING   0\n", "config": _LIMITS["config"]}
    yield "a job's end", answered(lambda _: JobRun("test", "41", 0).is_gone()), ended
    yield "sbatch", answered(lambda at: sbatch("", at, "worker")), {"sbatch": "Welcome.\n41;test\n"}
    yield "limits", answered(lambda _: limits_of("cpu", None, None)), _LIMITS
    nodes = "cpu*|up|12|64|257000|(null)\ngpu|up|2|48+|512000+|gpu:a100:4\n"
    yield "first profile", answered(_write_profile), {"sinfo": nodes} | _LIMITS
    yield "variables", _read_variables, _VARIABLES


def _write_profile(folder: Path) -> None:
    (file := folder.with_suffix(".yaml")).unlink(missing_ok=True)
    write_first_profile(file)


def _read_variables(folder: Path) -> None:
    values = {file.name: os.fsdecode(file.read_bytes().replace(b"\0", b"")) for file in folder.iterdir()}
    with mock.patch.dict(os.environ, values):
        _ = Allocation.present(), JobRun.own()
