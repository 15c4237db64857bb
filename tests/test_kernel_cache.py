"""Processes that compile one kernel at once, for other types and processors, must not get each other's code."""

import os
import subprocess
import sys

KERNEL = """
from mummyseg.kernels.compiled import kernel

@kernel
def halved(value):
    return value / 2
"""
USE = """
import sys, numpy
from kernels import halved
print(halved(numpy.dtype(sys.argv[1]).type(5)), sum(halved.stats.cache_hits.values()))
"""


def test_each_type_and_processor_has_its_own_file_and_a_torn_one_is_made_anew(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNEL)
    cases = [("uint8", {}), ("float32", {}), ("uint8", {"NUMBA_CPU_NAME": "generic"})]

    def outputs():
        place = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
        started = [
            subprocess.Popen([sys.executable, "-c", USE, kind], env=os.environ | cpu, **place) for kind, cpu in cases
        ]
        return sorted(each.communicate()[0] for each in started)

    assert outputs() == ["2.5 0\n"] * 3
    torn, *others = tmp_path.glob("__pycache__/*.nb?")
    torn.write_bytes(torn.read_bytes()[:100])
    assert len(others) == 2 and outputs() == ["2.5 0\n", "2.5 1\n", "2.5 1\n"]
