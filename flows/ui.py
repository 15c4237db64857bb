"""The Prefect server with its UI, and the deployment whose runs can be started there."""

import getpass
import socket
import time
from contextlib import ExitStack, suppress

from .server import set_safe_defaults
from .server_process import Background, Server


def serve_ui(port: int) -> None:
    set_safe_defaults()
    with suppress(KeyboardInterrupt), ExitStack() as running:
        running.callback((server := Server(port, with_ui=True)).stop)
        server.wait()
        running.callback((runner := Background(["mummyseg.deploy.serve"], server.environment)).stop)
        print(f"Address: {server.address}\nPassword: {server.password}")
        print(f"From your own computer: ssh -N -L {port}:127.0.0.1:{port} {getpass.getuser()}@{socket.gethostname()}")
        print("Ctrl+C stops it.", flush=True)
        while True:
            server.check_running()
            runner.check_running()
            time.sleep(1)
