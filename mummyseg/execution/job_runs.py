"""One run of a SLURM job. A job that is requeued keeps its id, and has several."""

import os
import re
from dataclasses import dataclass

from ..core.errors import MummysegError
from .allocation import number_in
from .sbatch import slurm

_AT_WORK, _PAUSED = ("RUNNING", "COMPLETING", "RESIZING", "SIGNALING"), ("SUSPENDED", "STOPPED")


@dataclass(frozen=True)
class JobRun:
    cluster: str | None
    id: str
    restarts: int

    @classmethod
    def own(cls) -> "JobRun | None":
        if not (job := os.environ.get("SLURM_JOB_ID")):
            return None
        return cls(os.environ.get("SLURM_CLUSTER_NAME"), job, number_in("SLURM_RESTART_COUNT"))

    def is_gone(self) -> bool | None:
        """Whether its processes are. None if SLURM does not answer, or if the job goes on, perhaps without them."""
        if (own := self.own()) and (own.cluster, own.id) == (self.cluster, self.id):
            return own.restarts > self.restarts or None
        try:
            lines = slurm("squeue", "--me", "--all", "--noheader", "--Format=JobID,State,RestartCnt").splitlines()
            for job, state, restarts in (line.split() for line in lines if not line.startswith("CLUSTER:")):
                if job == self.id and int(restarts) <= self.restarts and state in (*_AT_WORK, *_PAUSED):
                    return False if state in _PAUSED else None
            return self._is_of_this_cluster() or None
        except (MummysegError, ValueError):
            return None

    def _is_of_this_cluster(self) -> bool:
        """Several may share a file system."""
        found = re.search(r"^ClusterName\s*=\s*(\S+)", slurm("scontrol", "show", "config"), re.MULTILINE)
        return not self.cluster or bool(found and found[1] == self.cluster)
