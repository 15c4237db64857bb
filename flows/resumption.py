"""Remembering the options that each stage last ran with, for `retry`."""

from typing import Any

from mummyseg.errors import MummysegError
from mummyseg.io.files import replacing
from mummyseg.io.project import Project
from mummyseg.stages.status import status

from .request import Request, Stage

_OPTIONS: dict[Stage, set[str]] = {
    "ingest": {"scan", "voxel_size"},
    "pyramid": set(),
    "train": {"labels", "zero", "preset", "config", "update", "grey"},
    "segment": {"model", "grey", "block_size", "probabilities"},
    "report": set(),
}


def remember(request: Request) -> None:
    if not (own := _OPTIONS.keys() & request.stages):
        return
    earlier = _last(request.folder) or Request(project=request.project, stages=())
    changes = request.model_dump(include={option for stage in own for option in _OPTIONS[stage]})
    stages = tuple(stage for stage in _OPTIONS if stage in (*own, *earlier.stages))
    with replacing(request.folder.last_request) as scratch:
        scratch.write_text(earlier.model_copy(update=changes | {"stages": stages}).model_dump_json(), encoding="utf-8")


def unfinished(project: Project, **options: Any) -> Request:
    """The stages that were asked for and are not complete. The project may have moved since."""
    if not (last := _last(project)):
        raise MummysegError(f"Nothing has been started in {project.root}. Use `mummyseg run`.")
    states = status(project).stages if project.info_file.exists() else {}
    stages: list[Stage] = [
        stage for stage in last.stages if stage != "report" and not (states and states[stage].complete)
    ]
    if "report" in last.stages and (stages or not project.report.exists()):
        stages.append("report")
    return Request.of(**last.model_dump() | options | {"project": project.root, "stages": stages})


def _last(project: Project) -> Request | None:
    return Request.model_validate_json(project.last_request.read_bytes()) if project.last_request.exists() else None
