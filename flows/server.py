"""Finding the user's Prefect server, or starting an embedded one."""

import atexit
import functools
import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Prefect reads these when it is imported. The user's own values win.
_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    # With more, a lost server holds up the end of a run for minutes.
    "PREFECT_CLIENT_MAX_RETRIES": "1",
    # Failures reach the user as our own short messages; Prefect keeps its tracebacks for its UI.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
_STOP_WHEN_INPUT_ENDS = "import os, signal, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), signal.SIGTERM)"

logger = logging.getLogger("mummyseg")


def server_is_configured() -> bool:
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    files = [
        Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")),
        Path("prefect.toml"),
        Path(".env"),
    ]
    # Importing Prefect costs over a second, so ask it only if one of its sources mentions it.
    if "PREFECT_API_URL" not in os.environ and not any(file.is_file() for file in files):
        return False
    return _configured_url() is not None


@contextmanager
def prefect_server() -> Iterator[None]:
    """The user's, unless it is down: a job that has waited for hours must not fail for that."""
    url = _configured_url()
    from prefect.client.orchestration import get_client
    from prefect.settings import temporary_settings

    if url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                logger.warning("The Prefect server at %s does not answer (%s).", url, error)
                url = None
    with temporary_settings({} if url else _embedded_server()):
        yield


def set_safe_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)


def stop_with_this_process(process_id: int) -> None:
    """If we are killed, nothing of ours runs to stop it; but the guard's input then ends."""
    guard = subprocess.Popen(
        [sys.executable, "-IS", "-c", _STOP_WHEN_INPUT_ENDS, str(process_id)],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(guard.kill)


def _configured_url() -> str | None:
    set_safe_defaults()
    from prefect.settings import get_current_settings

    return get_current_settings().api.url or None


@functools.cache
def _embedded_server() -> dict[Any, str]:
    """Start it for the life of this process, and return the settings that reach it."""
    from prefect import settings
    from prefect.server.api.server import SubprocessASGIServer

    logger.info("Starting Prefect's embedded server")
    # Loopback is open to every user of a shared machine.
    password = f"mummyseg:{secrets.token_urlsafe()}"
    server = SubprocessASGIServer()
    with settings.temporary_settings({settings.PREFECT_SERVER_API_AUTH_STRING: password}):
        server.start()
    assert server.server_process
    stop_with_this_process(server.server_process.pid)
    return {settings.PREFECT_API_URL: server.api_url, settings.PREFECT_API_AUTH_STRING: password}
