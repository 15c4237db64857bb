"""The Prefect server with its UI, and the deployment whose runs can be started there."""

import getpass
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import httpx

from mummyseg.errors import MummysegError

from .server import set_safe_defaults, stop_with_this_process


def serve_ui(port: int) -> None:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise MummysegError(f"Port {port} is in use. Give another --port.")
    set_safe_defaults()
    address, password = f"http://127.0.0.1:{port}", f"mummyseg:{secrets.token_urlsafe(16)}"
    # In the environment, which other users cannot read, and not on the command line, which they can.
    environment = os.environ | {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_API_AUTH_STRING": password,
    }
    with tempfile.TemporaryFile("w+") as log:

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen([sys.executable, "-m", *arguments], env=environment, stdout=log, stderr=log)
            stop_with_this_process(process.pid)
            return process

        processes = [start("prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port))]
        try:
            while processes[0].poll() is None and not is_up(address):
                time.sleep(0.2)
            if processes[0].poll() is None:
                processes.append(start("mummyseg.deploy.serve"))
                print(f"Address: {address}\nPassword: {password}")
                login = f"{getpass.getuser()}@{socket.gethostname()}"
                print(f"From your own computer: ssh -N -L {port}:127.0.0.1:{port} {login}")
                print("Ctrl+C stops it.", flush=True)
                while all(process.poll() is None for process in processes):
                    time.sleep(1)
            log.seek(0)
            raise MummysegError(f"Prefect has stopped: {log.read().strip()[-500:]}")
        except KeyboardInterrupt:
            pass
        finally:
            for process in reversed(processes):
                process.terminate()
                process.wait()


def is_up(address: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/api/health", trust_env=False).is_success
    return False
