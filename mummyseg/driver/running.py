"""Carrying out a request, directly or as a Prefect flow run."""

import itertools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from pydantic import BaseModel

from mummyseg.flows.request import Request, Stage
from mummyseg.flows.server import reachable_server, server_is_configured

from ..execution.runner import Runner
from .recall import recalled
from .resumption import remembering

Results = dict[str, Any]
"""Each stage's result, by its name."""


def execute(request: Request, always_as_flow: bool = False) -> Results:
    request = recalled(request)
    request.check_device()
    request.check()
    is_flow = request.stages and (always_as_flow or server_is_configured())
    if not is_flow or (server := reachable_server()) is None:
        return perform_stages(request, Request.perform)
    from mummyseg.flows.pipeline import run_as_flow  # Prefect takes seconds to import.

    return run_as_flow(request, server)


def perform_stages(request: Request, perform: Callable[[Request, Stage, Runner], BaseModel]) -> Results:
    with request.folder.writing() if request.writes else nullcontext(), remembering(request) as progress:
        results: Results = {}
        for device, stages in itertools.groupby(request.stages, request.device_for):
            with Runner(request.open_cluster(device)) as runner:
                for stage in stages:
                    results[stage] = perform(request, stage, runner)
                    progress.end(stage)
        return results
