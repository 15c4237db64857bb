"""Remembering what each stage was last asked to do, so that a later command or `retry` can go on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.errors import MummysegError, UnfinishedError
from ..project.folder import Project
from ..project.remembered import LABELLING, REMEMBERED, SETTINGS, Remembered, Values, options_set
from ..project.status import STAGES

_RUN = (*STAGES, "report")


@contextmanager
def recording_options(project: Project, options: Values, stages: Sequence[str]) -> Iterator["StagesLeft"]:
    """Remember the options before any work. If a stage refuses them, only the stages before that one keep theirs."""
    left = StagesLeft(project, options, [stage for stage in stages if stage in (*_RUN, "tune")])
    try:
        yield left
    except MummysegError as error:
        if not isinstance(error, UnfinishedError):
            left.take_back()
        raise


class StagesLeft:
    def __init__(self, project: Project, options: Values, stages: list[str]) -> None:
        self._project, self._options, self._left = project, options, stages
        self._settled = Remembered.of(project) if stages else None
        if self._settled:
            _with(self._settled, options, stages).save()

    def end(self, stage: str) -> None:
        if self._settled and stage in self._left:
            self._left.remove(stage)
            self._settled = _ended(_with(self._settled, self._options, [stage]), stage)
            _ended(Remembered.of(self._project), stage).save()

    def take_back(self) -> None:
        if self._settled:
            self._settled.save()


def _with(memory: Remembered, values: Values, stages: Sequence[str]) -> Remembered:
    memory, project = memory.model_copy(deep=True), Project(memory.project)
    for stage in stages:
        if stage == "train":
            memory.prefer_own_model()
            if options_set(values, SETTINGS) != options_set(memory.options.get("train", {}), SETTINGS):
                memory.options.pop("tune", None)
            if options_set(values, SETTINGS) or not project.tuned_settings.exists():
                memory.before_tuning = None
        if stage == "tune":
            others = {name: value for name, value in memory.options.get("train", {}).items() if name not in LABELLING}
            memory.options["train"] = options_set(values, LABELLING) | others
        if stage in REMEMBERED:
            memory.options[stage] = options_set(values, REMEMBERED[stage])
        if stage == "segment" and not values.get("model"):
            memory.prefer_own_model()
    memory.stages = [stage for stage in _RUN if stage in (*memory.stages, *stages)]
    memory.due = [stage for stage in _RUN if stage in (*memory.due, *stages) and stage not in memory.skipped_stages]
    if set(stages) & set(STAGES):
        memory.cluster, memory.device = values["cluster"], values["device"]
    return memory


def _ended(memory: Remembered, stage: str) -> Remembered:
    memory.due = [each for each in memory.due if each != stage]
    if stage == "tune":
        memory.prefer_tuned()
    return memory
