"""Running mummyseg as a whole process."""

import contextlib
import json
import random
import socket
import subprocess
import sys
import time

import psutil

MUMMYSEG = [sys.executable, "-m", "mummyseg"]


def command(*arguments, **options):
    return subprocess.run([*MUMMYSEG, *map(str, arguments)], capture_output=True, text=True, **options)


def result_of(*arguments, **options):
    process = command(*arguments, "--json", **options)
    assert process.returncode == 0 and "Traceback" not in process.stderr and "\x1b" not in process.stderr, (
        process.stderr
    )
    return json.loads(process.stdout)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_pair_of_ports():
    """The first of two in a row. They lie below those that the system hands to any connection."""
    for port in random.sample(range(20_000, 32_000), 50):
        with socket.socket() as first, socket.socket() as second, contextlib.suppress(OSError):
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
            return port
    raise OSError("no two ports are free")
