"""A Prefect flow for each command: one task per stage, however large the scan. Blocks are Dask's business."""

import functools
import logging
from functools import partial
from typing import Any

import httpx
from prefect import Flow, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.settings import temporary_settings

import mummyseg
from mummyseg.core.errors import MummysegError
from mummyseg.core.readable import Readable
from mummyseg.driver.command import command_named, name_of
from mummyseg.driver.staged import Stage, StagedCommand
from mummyseg.execution.runner import Runner
from mummyseg.project.folder import Project

from .artifacts import showing


@functools.cache
def flow_for(name: str) -> Flow[..., Readable]:
    """Its one parameter holds the command's options, from which the UI makes its form."""

    def carry_out(request: StagedCommand) -> Readable:
        command = request.prepared()
        return command.carry_out(partial(_as_task, command.folder))

    carry_out.__annotations__["request"] = kind = command_named(name)
    carry_out.__name__ = carry_out.__qualname__ = name
    named = flow(
        name="mummyseg", flow_run_name="{request.project.name}", description=kind.description(), persist_result=False
    )
    return named(carry_out)


def __getattr__(name: str) -> Flow[..., Readable]:
    """A deployment finds its flow here, by the command's name."""
    if name not in mummyseg.COMMANDS:
        raise AttributeError(name)
    return flow_for(name)


def run_as_flow(command: StagedCommand, server: dict[Any, str]) -> Readable:
    try:
        with temporary_settings(server):
            return flow_for(name_of(type(command))).with_options(validate_parameters=False)(command)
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
    return command.carry_out()


def _chain(error: BaseException | None) -> list[BaseException]:
    chain = []
    while error and error not in chain:
        chain.append(error)
        error = error.__context__ or error.__cause__
    return chain


def _as_task(project: Project, stage: Stage, runner: Runner) -> Readable:
    # Prefect would take braces in a name that is given as text for fields.
    title = f"{stage.name} {stage.specimen.root.name}" if stage.specimen else stage.name

    # The project's done records decide what is redone, so Prefect caches nothing.
    @task(name=stage.name, task_run_name=lambda: title, cache_policy=NO_CACHE, persist_result=False)
    def perform() -> Readable:
        with showing(stage.specimen or project, stage.name):
            return stage.work(runner)

    return perform()
