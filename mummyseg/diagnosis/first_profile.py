"""A first cluster profile, from what `sinfo` and `sacctmgr` show."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..core.errors import OverwriteError, ResourceError
from ..execution.allocation import LEAST_REAL_MIB
from ..execution.base import WORKER_MEMORY
from ..execution.limits import limits_of, offered
from ..execution.profile import load_profile
from ..execution.sbatch import slurm

# The system needs the rest of a node's memory.
_MEMORY_SHARE = 0.95


class _Kind(NamedTuple):
    """Of node, within a partition."""

    partition: str
    is_default: bool
    cores: int
    mebibytes: int
    has_gpus: bool


def write_first_profile(path: Path) -> None:
    refusal = OverwriteError(f"{path} is already there, and is left as it is. Give --write-profile another name.")
    if path.exists():
        raise refusal
    text = "\n".join(_lines(_kinds_of_node())) + "\n"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise refusal from None
    except OSError:  # As on a full disk. What is left would pass for a profile of defaults.
        path.unlink(missing_ok=True)
        raise


def _kinds_of_node() -> Counter[_Kind]:
    kinds = Counter[_Kind]()
    answer = slurm("sinfo", "--noheader", "--exact", "--format=%P|%a|%D|%c|%m|%G")
    for name, default, count, cores, memory, gres in re.findall(
        r"(?m)^(.+?)(\*?)\|up\|(\d{1,20})\|(\d{1,20})\+?\|(\d{1,20})\+?\|(.*)", answer
    ):
        kinds[_Kind(name, bool(default), int(cores), int(memory), "gpu" in gres)] += int(count)
    if not kinds:
        raise ResourceError("`sinfo` shows no partition that is up. Try again later, or ask your site.")
    return kinds


def _lines(kinds: Counter[_Kind]) -> Iterator[str]:
    usual = load_profile("slurm")
    node = max(kinds, key=lambda each: (each.is_default, not each.has_gpus, kinds[each]))
    limits, count = limits_of(node.partition, None, None), kinds[node]
    most_cores = int(min(node.cores, limits["job cpu"], limits["all cpu"]))
    # On one node, or within a limit on all jobs, the driver must leave room for a worker job.
    all_cores = int(min(node.cores * count, limits["all cpu"]))
    driver_cores = max(1, min(usual.driver.cores, most_cores, all_cores // 4))
    cores = max(1, min(usual.cores, most_cores, all_cores - driver_cores))
    room = min(limits["running"], limits["queued"]) - 1
    jobs = int(max(1, min(usual.jobs, (all_cores - driver_cores) // cores, room or count)))

    def size(memory: int, cores: int) -> str:
        share = _MEMORY_SHARE * node.mebibytes * cores / node.cores if node.mebibytes >= LEAST_REAL_MIB else memory
        return f"{int(min(share, memory / 2**20, limits['job mem'] / 2**20))}M"

    def minutes(wanted: int) -> str:
        return f"{int(min(wanted, limits['minutes']))}min"

    yield "# A first profile. Try it with `mummyseg doctor --cluster FILE`. docs/clusters.md has every key."
    others = sorted({each.partition for each in kinds} - {node.partition})
    yield f"# Other partitions: {', '.join(others)}." if others else "# There is no other partition."
    yield f"partition: {_quoted(node.partition)}"
    for key in ("account", "qos"):
        if names := offered(key):
            yield f"# Without this line, your default holds. You may use: {', '.join(names)}."
            yield f"# {key}: {_quoted(names[0])}"
    yield f"# The worker jobs. Nodes: {count}, each with {node.cores} cores and {node.mebibytes}M."
    yield f"jobs: {jobs}"
    yield f"cores: {cores}"
    yield f"memory: {size(cores * WORKER_MEMORY, cores)}"
    yield f"walltime: {minutes(usual.walltime)}"
    if node.mebibytes < LEAST_REAL_MIB:
        yield "# This site does not manage memory. Check that the nodes have what is given here."
        yield "request_memory: false"
    yield "# The job that leads the run. Before its time is up, it queues a successor."
    memory, walltime = size(usual.driver.memory, driver_cores), minutes(usual.driver.walltime)
    yield f"driver: {{cores: {driver_cores}, memory: {memory}, walltime: {walltime}}}"
    yield "# Shell lines that run first in every job."
    yield "# setup: [module load python]"
    if with_gpus := sorted({each.partition for each in kinds if each.has_gpus}):
        yield f"# To compute on GPUs, which are in: {', '.join(with_gpus)}."
        yield "# gpus: 1"
        yield f"# gpu_jobs: {{partition: {_quoted(with_gpus[0])}}}"


def _quoted(name: str) -> str:
    """YAML would take such names as `no` or `007` for something else."""
    return json.dumps(name)
