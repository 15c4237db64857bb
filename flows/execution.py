"""Carrying out a request, directly or as a Prefect flow run."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from pydantic import BaseModel, ValidationError

from mummyseg.cluster.runner import Runner
from mummyseg.errors import MummysegError

from .request import Request, Stage
from .server import prefect_server, server_is_configured

Results = dict[str, Any]
"""Each stage's result, by its name."""


def execute(always_as_flow: bool = False, **options: Any) -> Results:
    try:
        request = Request(**options)
    except ValidationError as error:
        fault = error.errors()[0]
        raise MummysegError(f"--{fault['loc'][0]} is {fault['input']}. {fault['msg']}.") from None
    request.check()
    if not always_as_flow and not server_is_configured():
        return perform_stages(request, Request.perform)
    with prefect_server():
        from .pipeline import pipeline  # Prefect takes seconds to import.

        return pipeline.with_options(validate_parameters=False)(request)


def perform_stages(request: Request, perform: Callable[[Request, Stage, Runner], BaseModel]) -> Results:
    with request.folder.writing() if request.writes else nullcontext(), Runner(request.workers) as runner:
        return {stage: perform(request, stage, runner) for stage in request.stages}
