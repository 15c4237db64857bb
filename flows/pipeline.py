"""The Prefect flow: one task per stage, however large the scan. Blocks are Dask's business."""

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from pydantic import BaseModel

from mummyseg.cluster.runner import Runner

from .execution import Results, perform_stages
from .request import Request, Stage


@flow(name="mummyseg", flow_run_name="{request.project.name}", persist_result=False)
def pipeline(request: Request) -> Results:
    request.check()
    return perform_stages(request, _as_task)


def _as_task(request: Request, stage: Stage, runner: Runner) -> BaseModel:
    # The project's done records decide what is redone, so Prefect caches nothing.
    @task(name=stage, task_run_name=stage, cache_policy=NO_CACHE, persist_result=False)
    def perform() -> BaseModel:
        return request.perform(stage, runner)

    return perform()
