"""Sending a request to SLURM as a driver job."""

import shlex
import socket
import sys
from importlib import resources
from pathlib import Path

import jinja2
from pydantic import BaseModel

from mummyseg.flows.request import Request

from ..core.errors import MummysegError
from ..driver.recall import recalled
from ..driver.resumption import refuse_if_submitted, remembering
from ..execution.sbatch import sbatch, slurm
from ..execution.slurm import Slurm

# SLURM may send its notice up to a minute earlier than asked.
_NOTICE_SECONDS = 120


class Submission(BaseModel):
    job: str | None
    """None for a dry run."""
    logs: Path
    driver_script: str
    worker_script: str
    gpu_worker_script: str | None = None


def submit(request: Request, dry_run: bool) -> Submission:
    request = recalled(request)
    request.check()
    cluster = request.open_cluster()
    if not isinstance(cluster, Slurm):
        raise ArgumentError(f"--cluster is {request.cluster}. `submit` takes `slurm`, or the path of a profile.")
    driver, worker, job = _driver_script(cluster), cluster.worker_script(), None
    on_gpus = request.open_cluster(request.chosen_device)
    gpu_worker = on_gpus.worker_script() if isinstance(on_gpus, Slurm) and on_gpus.profile.gpus else None
    if not dry_run:
        request.check_device()
        refuse_if_submitted(request.folder)
        request.protect_edits()
        for script in (driver, worker):
            slurm("sbatch", "--test-only", script=script)
        with request.folder.writing(), remembering(request):
            cluster.folder.mkdir(exist_ok=True)
            (cluster.folder / "request.json").write_text(request.model_dump_json(indent=2), encoding="utf-8")
            (cluster.folder / "driver.sbatch").write_text(driver, encoding="utf-8")
            job = sbatch(driver, cluster.folder, "driver")
    return Submission(
        job=job, logs=cluster.folder, driver_script=driver, worker_script=worker, gpu_worker_script=gpu_worker
    )


def _driver_script(cluster: Slurm) -> str:
    template = (resources.files("mummyseg.deploy") / "driver.sbatch").read_text(encoding="utf-8")
    profile = cluster.profile
    return (
        jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
        .from_string(template)
        .render(
            name=cluster.name,
            driver=profile.driver,
            notice_seconds=min(_NOTICE_SECONDS, 60 * profile.driver.walltime // 10),
            directives=profile.shared_directives(),
            setup=(*profile.setup, *profile.driver.setup),
            host=shlex.quote(socket.gethostname()),
            python=shlex.quote(sys.executable),
        )
    )
