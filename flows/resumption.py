"""Remembering the options that each stage last ran with, for `retry`."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mummyseg.devices import DeviceName
from mummyseg.errors import MummysegError
from mummyseg.files import replacing
from mummyseg.io.project import Project
from mummyseg.stages.status import status

from .request import Request, Stage

_OPTIONS: dict[Stage, set[str]] = {
    "ingest": {"scan", "voxel_size", "series", "channel", "time", "nan"},
    "pyramid": set(),
    "train": {"labels", "validation", "also", "classes", "zero", "preset", "config", "update", "grey"},
    "segment": {"model", "grey", "block_size", "probabilities"},
    "report": set(),
}


def remember(request: Request) -> None:
    if not (own := _OPTIONS.keys() & request.stages):
        return
    earlier = _last(request.folder) or Request(project=request.project, stages=())
    changes = request.model_dump(
        include={"cluster", "device", *(option for stage in own for option in _OPTIONS[stage])}
    )
    stages = tuple(stage for stage in _OPTIONS if stage in (*own, *earlier.stages))
    with replacing(request.folder.last_request) as scratch:
        scratch.write_text(earlier.model_copy(update=changes | {"stages": stages}).model_dump_json(), encoding="utf-8")


def unfinished(
    project: Project, workers: int | None = None, cluster: str | Path | None = None, device: DeviceName | None = None
) -> Request:
    """The stages that were asked for and are not complete. The project may have moved since."""
    if not (last := _last(project)):
        raise MummysegError(f"{project.root} has no record of an earlier command. Use `mummyseg run`.")
    states = status(project).stages if project.info_file.exists() else {}
    stages: list[Stage] = [
        stage for stage in last.stages if stage != "report" and not (states and states[stage].complete)
    ]
    if "report" in last.stages and (stages or not project.report.exists()):
        stages.append("report")
    if "ingest" in stages and last.scan and not last.scan.exists():
        raise MummysegError(f"The scan is no longer at {last.scan}. Give its new place to `mummyseg run` or `ingest`.")
    # Work that went to a cluster must not land on the login node unasked.
    place = {"workers": workers, "cluster": cluster if workers or cluster else last.cluster}
    place["device"] = device or last.device
    return Request.of(**last.model_dump() | place | {"project": project.root, "stages": stages})


def _last(project: Project) -> Request | None:
    with suppress(FileNotFoundError, ValidationError):
        return Request.model_validate_json(project.last_request.read_bytes())
    return None
