"""The Prefect flow: one task per stage, however large the scan. Blocks are Dask's business."""

import logging
from typing import Any

import httpx
from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.settings import temporary_settings
from pydantic import BaseModel

from mummyseg.core.errors import MummysegError
from mummyseg.driver.recall import recalled
from mummyseg.driver.running import Results, perform_stages
from mummyseg.execution.runner import Runner

from .artifacts import showing
from .request import Request, Stage


@flow(name="mummyseg", flow_run_name="{request.project.name}", persist_result=False)
def pipeline(request: Request) -> Results:
    request = recalled(request)
    request.check_device()
    request.check()
    return perform_stages(request, _as_task)


def run_as_flow(request: Request, server: dict[Any, str]) -> Results:
    try:
        with temporary_settings(server):
            return pipeline.with_options(validate_parameters=False)(request)
    except (Exception, TerminationSignal) as error:
        # Telling a lost server of a fault or a signal fails too, and that must not hide them.
        for cause in _chain(error):
            if isinstance(cause, TerminationSignal):
                raise SystemExit(128 + cause.signal) from None
            if isinstance(cause, KeyboardInterrupt | MummysegError):
                raise cause from None
        if not any(isinstance(cause, httpx.HTTPError) for cause in _chain(error)):
            raise
    logging.getLogger("mummyseg").warning("The Prefect server has gone, or refuses the password. Going on without it.")
    return perform_stages(request, Request.perform)


def _chain(error: BaseException | None) -> list[BaseException]:
    chain = []
    while error and error not in chain:
        chain.append(error)
        error = error.__context__ or error.__cause__
    return chain


def _as_task(request: Request, stage: Stage, runner: Runner) -> BaseModel:
    # The project's done records decide what is redone, so Prefect caches nothing.
    @task(name=stage, task_run_name=stage, cache_policy=NO_CACHE, persist_result=False)
    def perform() -> BaseModel:
        with showing(request.folder, stage):
            return request.perform(stage, runner)

    return perform()
