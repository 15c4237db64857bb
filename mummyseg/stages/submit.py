"""Check the inputs now, and send run to SLURM, so that you can log out."""

import shlex
import socket
import sys
from importlib import resources
from pathlib import Path

import jinja2

from ..core.errors import ArgumentError
from ..core.readable import Lines, Readable
from ..driver.options import option
from ..driver.staged import ClusterName
from ..execution.sbatch import sbatch, slurm
from ..execution.slurm import Slurm
from ..project.status import refuse_if_submitted
from .run import Run

# SLURM may send its notice up to a minute earlier than asked.
_NOTICE_SECONDS = 120


class Submission(Readable):
    job: str | None
    """None for a dry run."""
    logs: Path
    driver_script: str
    worker_script: str
    gpu_worker_script: str | None = None

    def lines(self) -> Lines:
        if self.job:
            yield f"Submitted job {self.job}. Follow it with `mummyseg status {shlex.quote(str(self.logs.parent))}`."
            yield f"Logs: {self.logs}"
        else:
            yield f"# The driver's job:\n{self.driver_script}\n# Each worker job:\n{self.worker_script}"
            if self.gpu_worker_script:
                yield f"# Each worker job once the scan is decoded:\n{self.gpu_worker_script}"


class Submit(Run):
    """
    Examples
    --------
    >>> scripts = mummyseg.submit("scan", "project", "labels.tif", dry_run=True)
    """

    hidden = "stages", "workers"

    cluster: ClusterName = option("slurm", "`slurm`, or a profile's YAML file.")
    dry_run: bool = option(False, "Print the job scripts, and send nothing.")

    def check_device(self) -> None:
        if not self.dry_run:
            super().check_device()

    def call(self, as_flow: bool = False) -> Submission:
        return _submit(self.prepared())


def _submit(run: Submit) -> Submission:
    cluster = run.open_cluster()
    if not isinstance(cluster, Slurm):
        raise ArgumentError(f"--cluster is {run.cluster}. `submit` takes `slurm`, or the path of a profile.")
    driver, worker, job = _driver_script(cluster), cluster.worker_script(), None
    on_gpus = run.open_cluster(run.chosen_device)
    gpu_worker = on_gpus.worker_script() if isinstance(on_gpus, Slurm) and on_gpus.profile.gpus else None
    if not run.dry_run:
        refuse_if_submitted(run.folder)
        run.protect_edits()
        for script in (driver, worker):
            slurm("sbatch", "--test-only", script=script)
        with run.folder.writing(), run.recording_options():
            cluster.folder.mkdir(exist_ok=True)
            request = run.model_dump_json(indent=2, exclude={"dry_run"})
            (cluster.folder / "request.json").write_text(request, encoding="utf-8")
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
