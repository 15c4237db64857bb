"""The program of Prefect's server, as `prefect server start` but quicker to start: `--port PORT [--ui]`."""

import argparse
import os
import sqlite3
from contextlib import closing, suppress
from importlib import resources
from pathlib import Path

from mummyseg.core.start_up import loading_libraries

# Without the UI, the server only records runs. The user's own values win.
_RECORDING_ONLY = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # Or the database would note the blocks as registered, and the UI's server would leave them out too.
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}
_ROUTERS_OF_A_RUN = ("/flows", "/flow_runs", "/task_runs", "/artifacts", "/logs", "/events", "/admin", "/csrf-token")


def create_database(file: Path) -> None:
    """Prefect would build a new one by over a hundred migrations, which take longer than the rest of its start."""
    # Another server may be quicker, and a fault in the file is for Prefect to report.
    with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as database:
        if not database.execute("select count(*) from sqlite_master").fetchone()[0]:
            database.executescript((resources.files(__package__) / "empty_database.sql").read_text(encoding="utf-8"))


def serve(port: int, with_ui: bool) -> None:
    os.environ["PREFECT_SERVER_UI_ENABLED"] = str(with_ui)
    for name, value in () if with_ui else _RECORDING_ONLY.items():
        os.environ.setdefault(name, value)
    with loading_libraries():
        import uvicorn
        from prefect.server.api import server
        from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL, get_current_settings
        from sqlalchemy import make_url

        url = make_url(PREFECT_API_DATABASE_CONNECTION_URL.value())
        if url.get_backend_name() == "sqlite" and url.database and not url.query:
            create_database(Path(url.database))
        # FastAPI builds each router when a request first passes it.
        with suppress(AttributeError):
            routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _ROUTERS_OF_A_RUN)
            vars(server)["API_ROUTERS"] = tuple(routers)
        app = server.create_app(ephemeral=not with_ui)
    level = get_current_settings().server.logging_level.lower()
    uvicorn.run(app, host="127.0.0.1", port=port, log_level=level)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--ui", action="store_true")
    serve((options := parser.parse_args()).port, options.ui)
