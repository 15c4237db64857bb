"""The nodes of the SLURM job that this process is in."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

CHOSEN_ALLOCATION = "MUMMYSEG_ALLOCATION"
"""By this variable, a driver's script passes on what `submit` chose."""
# Some sites do not manage memory, and give their nodes a token amount.
LEAST_REAL_MIB = 100


@dataclass(frozen=True)
class Node:
    name: str
    cores: int
    memory: int | None
    """Bytes, if SLURM has set a limit."""
    has_driver: bool


@dataclass(frozen=True)
class Allocation:
    job: str
    nodes: tuple[Node, ...]
    gpus: int
    """Of each node."""

    @classmethod
    def present(cls) -> Self | None:
        """From the variables that `sbatch` and `salloc` set. Under `salloc`, the driver may be on none of the nodes."""
        job, names, cores = (os.environ.get(f"SLURM_JOB_{name}") for name in ("ID", "NODELIST", "CPUS_PER_NODE"))
        if not (job and names and cores):
            return None
        runs = re.findall(r"(\d{1,6})(?:\(x(\d{1,6})\))?", cores)
        counts = [int(count) for count, times in runs for _ in range(int(times or 1))]
        nodes = (
            Node(name, count, granted_memory(count), name == os.environ.get("SLURMD_NODENAME"))
            for name, count in zip(host_names(names), counts, strict=False)
        )
        return cls(job, tuple(nodes), number_in("SLURM_GPUS_ON_NODE") or number_in("SLURM_GPUS_PER_NODE"))


def host_names(listed: str) -> Iterator[str]:
    """
    >>> list(host_names("gpu7,n[08-10,3]"))
    ['gpu7', 'n08', 'n09', 'n10', 'n3']
    """
    return (name for host in re.findall(r"(?:[^,\[]|\[.*?\])+", listed) for name in _expanded(host))


def _expanded(host: str) -> Iterator[str]:
    if not (found := re.fullmatch(r"(.*?)\[(.*?)\](.*)", host)):
        yield host
        return
    for first, last in re.findall(r"(\d{1,20})(?:-(\d{1,20}))?", found[2]):
        for number in range(int(first), int(last or first) + 1):
            yield from (found[1] + str(number).zfill(len(first)) + rest for rest in _expanded(found[3]))


def granted_memory(cores: int) -> int | None:
    """Bytes on a node of this job that has so many cores, if SLURM has set a limit."""
    mebibytes = number_in("SLURM_MEM_PER_NODE") or number_in("SLURM_MEM_PER_CPU") * cores
    return mebibytes * 2**20 if mebibytes >= LEAST_REAL_MIB else None


def number_in(variable: str) -> int:
    """Of the environment, or 0. A type of GPU may stand before it."""
    found = re.search(r"\d{1,20}$", os.environ.get(variable, ""))
    return int(found[0]) if found else 0
