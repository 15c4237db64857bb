"""Remembering what each stage was last asked to do, and working out what is left of it for `retry`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from mummyseg.flows.request import Request, Stage

from ..core.devices import DeviceName
from ..core.errors import MummysegError, UnfinishedError
from ..core.files import replacing
from ..project.folder import Project
from ..project.remembered import LABELLING, REMEMBERED, SETTINGS, Remembered, given, moved
from ..project.status import STAGES, status, submitted_jobs

_RUN = (*STAGES, "report")


def remember(request: Request) -> None:
    """Before any work, so that `retry` can go on after a kill."""
    if request.makes_named_result:
        with replacing(request.folder.next_request) as scratch:
            scratch.write_text(request.model_dump_json(), encoding="utf-8")
    elif stages := _remembered_stages(request):
        _with(Remembered.of(request.folder), request, stages).save()


@contextmanager
def remembering(request: Request) -> Iterator["Progress"]:
    """Remember the request. If a stage refuses it, only the stages before that one keep their new options."""
    progress = Progress(request, Remembered.of(request.folder) if _remembered_stages(request) else None)
    remember(request)
    try:
        yield progress
    except MummysegError as error:
        if not isinstance(error, UnfinishedError):
            progress.take_back()
        raise


class Progress:
    def __init__(self, request: Request, before: Remembered | None) -> None:
        self._request, self._settled, self._left = request, before, _remembered_stages(request)

    def end(self, stage: Stage) -> None:
        if self._settled and stage in self._left:
            self._left.remove(stage)
            self._settled = _ended(_with(self._settled, self._request, [stage]), stage)
            _ended(Remembered.of(self._request.folder), stage).save()

    def take_back(self) -> None:
        if self._request.makes_named_result:
            self._request.folder.next_request.unlink(missing_ok=True)
        elif self._settled:
            self._settled.save()


def _remembered_stages(request: Request) -> list[str]:
    # The report of a named result is no part of a run.
    if request.stages == ("report",) and (request.result or not request.folder.segmentation.exists()):
        return []
    return [stage for stage in request.stages if stage in (*_RUN, "tune")]


def _with(memory: Remembered, request: Request, stages: Sequence[str]) -> Remembered:
    memory, values, project = memory.model_copy(deep=True), request.model_dump(mode="json"), request.folder
    for stage in stages:
        if stage == "train":
            memory.prefer_own_model()
            if given(values, SETTINGS) != given(memory.options.get("train", {}), SETTINGS):
                memory.options.pop("tune", None)
            if given(values, SETTINGS) or not project.tuned_settings.exists():
                memory.before_tuning = None
        if stage == "tune":
            others = {name: value for name, value in memory.options.get("train", {}).items() if name not in LABELLING}
            memory.options["train"] = given(values, LABELLING) | others
        if stage in REMEMBERED:
            memory.options[stage] = given(values, REMEMBERED[stage])
        if stage == "segment" and not request.model:
            memory.prefer_own_model()
    memory.stages = [stage for stage in _RUN if stage in (*memory.stages, *stages)]
    memory.due = [stage for stage in _RUN if stage in (*memory.due, *stages) and stage not in _needless(memory)]
    if set(stages) & set(STAGES):
        memory.cluster, memory.device = request.cluster, request.device
    return memory


def _ended(memory: Remembered, stage: Stage) -> Remembered:
    memory.due = [each for each in memory.due if each != stage]
    if stage == "tune":
        memory.prefer_tuned()
    return memory


def _needless(memory: Remembered) -> list[str]:
    return ["train"] if "model" in memory.options.get("segment", {}) else []


def unfinished(
    project: Project, workers: int | None = None, cluster: str | Path | None = None, device: DeviceName | None = None
) -> Iterator[Request]:
    """What was asked for and is not complete, each once the one before is done. The project may have moved since."""

    def place(last: Remembered | Request) -> dict[str, object]:
        # Work that went to a cluster must not land on the login node unasked.
        where = {"workers": workers, "cluster": cluster if workers or cluster else last.cluster}
        return {**where, "device": device or last.device, "project": project.root}

    if project.info_file.exists():
        project.info()  # A newer release's record would be unreadable, and the message should say why.
    refuse_if_submitted(project)
    if not project.last_request.exists():
        raise ProjectError(f"{project.root} has no record of an earlier command. Use `mummyseg run`.")
    memory = Remembered.of(project)
    if stages := _unfinished_stages(project, memory):
        options = given(memory.options.get("ingest", {}), ("scan", "voxel_size")) if "ingest" in stages else {}
        if "scan" in options and not Path(options["scan"]).exists():
            raise ProjectError(
                f"The scan is no longer at {options['scan']}. Give its new place to `mummyseg run` or `ingest`."
            )
        if "segment" in stages:
            options |= given(memory.options.get("segment", {}), ("block_size", "probabilities"))
        yield Request.of(stages=stages, **options, **place(memory))
    for name in project.named_results():
        if (last := _last(project.showing(name))) and not status(project).stages[name].complete:
            values = last.model_dump(mode="json")
            yield Request.of(**values | moved(values, last.project, project.root) | place(last))


def refuse_if_submitted(project: Project) -> None:
    if jobs := submitted_jobs(project):
        raise ProjectError(
            f"Job {jobs[0]} is already working on {project.root}, or waits to. Wait for it, or `scancel` it."
        )


def _unfinished_stages(project: Project, memory: Remembered) -> list[str]:
    states = status(project).stages if project.info_file.exists() else {}
    asked = [stage for stage in memory.stages if stage in STAGES and stage not in _needless(memory)]
    stages = [stage for stage in asked if stage in memory.due or not (states and states[stage].complete)]
    if "train" in stages and "segment" in asked and "segment" not in stages:
        stages.append("segment")
    if "report" in memory.stages and (stages or "report" in memory.due or not project.report.exists()):
        stages.append("report")
    return stages


def _last(project: Project) -> Request | None:
    with suppress(FileNotFoundError, ValidationError):
        return Request.model_validate_json(project.last_request.read_bytes())
    return None
