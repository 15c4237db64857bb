"""`mummyseg ui`, and runs on its real Prefect server."""

import os
import signal
import subprocess

import httpx
import numpy as np
import psutil
import pytest
from processes import MUMMYSEG, command, free_port, has_ended, result_of, wait_until
from servers import web_server
from support import stored

from mummyseg.project.status import status


@pytest.fixture
def proxy(tmp_path, monkeypatch):
    """As a site sets one. It would see the server's password."""
    with web_server(tmp_path) as server:
        for name in ("http_proxy", "HTTPS_PROXY", "all_proxy"):
            monkeypatch.setenv(name, server.address)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, ".site.example")
        yield
    assert not server.asked


@pytest.fixture
def ui(proxy):
    port = free_port()
    with subprocess.Popen([*MUMMYSEG, "ui", "--port", str(port)], stdout=subprocess.PIPE, text=True) as process:
        address, password = (process.stdout.readline().split()[-1] for _ in range(2))
        with httpx.Client(base_url=f"{address}/api", auth=tuple(password.split(":")), trust_env=False) as api:
            api.process = process
            api.environment = os.environ | {"PREFECT_API_URL": f"{address}/api", "PREFECT_API_AUTH_STRING": password}
            yield api
        process.send_signal(signal.SIGINT)


def test_runs_show_their_work_start_from_the_ui_and_outlive_the_server(ui, finished, project):
    assert httpx.post(f"{ui.base_url}flow_runs/filter", trust_env=False).status_code == 401
    assert "in use" in command("ui", "--port", ui.base_url.port).stderr

    wait_until(lambda: "verify" in [each["name"] for each in ui.post("/deployments/filter").json()])
    deployments = {each["name"]: each for each in ui.post("/deployments/filter").json()}
    assert "labels" in str(deployments["run"]["parameter_openapi_schema"])
    deployment = deployments["segment"]
    assert "voxel_size" not in str(deployment["parameter_openapi_schema"])
    request = {"project": str(project.root), "block_size": "32"}
    run = ui.post(f"/deployments/{deployment['id']}/create_flow_run", json={"parameters": {"request": request}}).json()
    wait_until(lambda: ui.get(f"/flow_runs/{run['id']}").json()["state_type"] in ("COMPLETED", "FAILED", "CRASHED"))
    assert ui.get(f"/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED"
    shown = {each["key"]: each for each in ui.post("/artifacts/filter").json() if each["flow_run_id"] == run["id"]}
    assert shown["segment"]["data"] == 100 and shown["preview"]["data"].startswith("data:image/png")

    result_of("report", project.root, env=ui.environment)
    runs = [each for each in ui.post("/flow_runs/filter").json() if each["name"] == project.root.name]
    assert len([each for each in runs if each["created"] >= run["created"]]) == 2

    arguments = [*MUMMYSEG, "segment", project.root, "--block-size", "8,16,16"]
    with subprocess.Popen(arguments, env=ui.environment, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: 5 < status(project).stages["segment"].done < status(project).stages["segment"].total)
        servers = psutil.Process(ui.process.pid).children(recursive=True)
        ui.process.kill()
        errors = driver.stderr.read()
    assert driver.returncode == 0 and "Going on without it" in errors and "Traceback" not in errors, errors
    assert status(project).complete and np.array_equal(stored(project.segmentation), stored(finished.segmentation))
    without = command("report", project.root, env=ui.environment)
    assert without.returncode == 0 and "does not answer" in without.stderr
    wait_until(lambda: all(map(has_ended, servers)))
