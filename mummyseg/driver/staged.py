"""Commands whose work goes in stages, on workers: how they are checked, given a cluster and carried out."""

import itertools
import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from uuid import uuid4

from pydantic import BeforeValidator, Field

from ..core.devices import CPU, DEVICES, Device, DeviceName
from ..core.errors import ArgumentError, OverwriteError
from ..core.readable import Readable
from ..execution.base import Cluster
from ..execution.cuda import LocalCuda
from ..execution.idle import IdleRunner, WorkFound
from ..execution.ledger import Ledger
from ..execution.local import Local
from ..execution.profile import load_profile
from ..execution.runner import Runner
from ..execution.running import Running
from ..io.scan_info import ScanInfo
from ..model.grey_choice import GreyChoice
from ..project.folder import Project
from ..project.named_request import NamedRequest
from ..project.published import chosen_result
from ..project.remembered import Remembered, Values
from ..project.status import STAGES
from .command import ProjectCommand, name_of
from .options import ANY_CASE, Names, Options, ResultName, absolute, option
from .recall import merged_options
from .recorder import Recorder, is_recorded
from .resumption import StagesLeft, recording_options
from .run_record import StageRecord
from .runs import as_run, flows


@dataclass(frozen=True)
class Stage:
    """In a flow run, it is one task."""

    name: str
    work: Callable[[Runner], Readable]
    uses_device: bool = False
    specimen: Project | None = None
    """In a batch, the project that it works on."""
    turn: str = ""
    """That specimen's place, such as "3 of 10"."""

    def giving(self, result: Readable) -> Self:
        return replace(self, work=lambda _: result)


def _cluster_name(given: Any) -> Any:
    return None if given is None else str(absolute(Path(str(given))) if Path(str(given)).is_file() else given)


def names_profile(cluster: str | None) -> bool:
    """Whether this value of --cluster means SLURM."""
    return bool(cluster and "://" not in cluster)


ClusterName = Annotated[str | None, BeforeValidator(_cluster_name)]


class WorkerOptions(Options):
    workers: int | None = option(None, "Processes. By default one per allocated core, if each has 2 GiB.", ge=1)
    cluster: ClusterName = option(None, "`slurm`, a profile's YAML file, or the address of a Dask scheduler.")


class DeviceOption(Options):
    device: Annotated[DeviceName, ANY_CASE] | None = option(
        None, "Where to compute. By default cpu, unless the cluster profile has gpus."
    )


class StagedCommand(ProjectCommand, WorkerOptions):
    is_always_a_flow: ClassVar[bool] = False
    """If it finds work. The others are flow runs only if the user has a Prefect server."""

    def work(self, runner: Runner) -> Readable:
        """Of a command that has one stage. One with several overrides `planned_stages` instead."""
        raise NotImplementedError

    def planned_stages(self) -> list[Stage]:
        return [Stage(name_of(type(self)), self.work, uses_device=isinstance(self, OnDevice))]

    def result_of(self, results: dict[str, Any]) -> Readable:
        """From each stage's result, by its name."""
        last: Readable = results.popitem()[1]
        return last

    @property
    def writes(self) -> bool:
        """Whether it needs the project to itself."""
        return False

    @cached_property
    def scan_info(self) -> ScanInfo:
        return self.folder.info()

    def check(self) -> None:
        """Meet faults in the inputs now, before anything is started or written."""
        _ = self.scan_info

    def prepared(self) -> Self:
        """Complete and checked."""
        self.open_cluster()
        self.check()
        return self

    @property
    def chosen_device(self) -> Device:
        return CPU

    @property
    def useful_workers(self) -> int:
        """The most that this machine starts unless more are asked for, since each takes seconds to start."""
        return sys.maxsize

    def open_cluster(self, device: Device = CPU) -> Cluster:
        if not self.cluster:
            return LocalCuda(self.workers) if device.name == "gpu" else Local(self.workers, self.useful_workers)
        if self.workers:
            raise ArgumentError("--workers counts processes on this machine. Leave it out with --cluster.")
        if not names_profile(self.cluster):
            return Running(self.cluster, device)
        from ..execution.slurm import Slurm  # dask-jobqueue is slow to import.

        # Work without the lock needs jobs and keys of its own, beside those of a run.
        folder = self.folder.jobs if self.writes else self.folder.jobs / uuid4().hex[:8]
        values = (each for _, value in self for each in (value if isinstance(value, tuple) else [value]))
        return Slurm(load_profile(self.cluster), folder, device, [each for each in values if isinstance(each, Path)])

    def call(self, as_flow: bool = False) -> Readable:
        command, wants_flow = self.prepared(), as_flow or flows("server").server_is_configured()
        if self.is_always_a_flow and not wants_flow and (idle := command._result_without_work()):
            return idle
        if not (as_flow := wants_flow or self.is_always_a_flow) and not (command.writes or is_recorded()):
            return command.carry_out()
        return as_run(self, lambda recorder: command.carry_out(partial(command._perform, recorder)), as_flow)

    def _perform(self, recorder: Recorder, stage: Stage, runner: Runner) -> Readable:
        project = stage.specimen or self.folder
        title = f"{stage.name} {project.root.name}" if stage.specimen else stage.name
        record = StageRecord(stage=title, turn=stage.turn, name=stage.name, project=project.root, result=project.result)
        recorder.record.workers = runner.cluster.name
        return recorder.perform(record, partial(stage.work, runner), self.folder if self.writes else None)

    def _result_without_work(self) -> Readable | None:
        """If there is nothing to compute. Starting a server to record that would take most of the time."""

        def perform(stage: Stage, runner: Runner) -> Readable:
            return self._idle_results.setdefault(stage.name, stage.work(IdleRunner(runner.cluster)))

        with suppress(WorkFound):
            return self.carry_out(perform) if self.folder.segmentation.exists() else None
        return None

    @cached_property
    def _idle_results(self) -> dict[str, Readable]:
        """Of the stages that were found to have no work, and so need not look again."""
        return {}

    def carry_out(
        self, perform: Callable[[Stage, Runner], Readable] = lambda stage, runner: stage.work(runner)
    ) -> Readable:
        """Run the stages of a prepared command, here and now."""
        results = {}
        with self.folder.writing() if self.writes else nullcontext(), self.recording_options() as progress:
            for device, stages in itertools.groupby(self.planned_stages(), self._device_for):
                with Runner(self.open_cluster(device)) as runner:
                    for stage in stages:
                        idle = self._idle_results.get(stage.name)
                        results[stage.name] = perform(stage.giving(idle) if idle else stage, runner)
                        progress.end(stage.name)
        return self.result_of(results)

    def recording_options(self) -> AbstractContextManager[StagesLeft]:
        return recording_options(self.folder, self.values, [stage.name for stage in self.planned_stages()])

    def _device_for(self, stage: Stage) -> Device:
        return self.chosen_device if stage.uses_device else CPU


class OnDevice(StagedCommand, DeviceOption):
    @cached_property
    def chosen_device(self) -> Device:
        has_gpus = names_profile(self.cluster) and load_profile(self.cluster or "").gpus
        return DEVICES[self.device or ("gpu" if has_gpus else "cpu")]

    def check_device(self) -> None:
        self.open_cluster(self.chosen_device).check_device()

    def check(self) -> None:
        self.check_device()
        super().check()


class GreyOption(Options):
    grey: Annotated[GreyChoice, ANY_CASE] | None = option(
        None, "With another scan's model: refuse other grey values (the default), keep them, or rescale them."
    )

    @property
    def grey_choice(self) -> GreyChoice:
        return self.grey or "check"


class Remembering(StagedCommand):
    """It takes the options that are left out from the project's earlier commands."""

    forget: Names = option((), "Drop an option that the project remembers, such as preset, or a path of corrections.")
    recall: bool = Field(True, exclude=True)
    """False once they are filled in."""

    @abstractmethod
    def earlier_options(self, memory: Remembered) -> Values:
        """The earlier options that apply to this command."""

    def completed(self) -> Self:
        """With the earlier options filled in."""
        if not self.recall:
            return self
        if self.folder.info_file.exists():
            self.folder.info()  # A newer release's memory would be unreadable, and the message should say why.
        held = self.earlier_options(Remembered.of(self.folder))
        return self.of(
            **self.values
            | merged_options(self.folder, self.values, held, self.writes)
            | {"recall": False, "forget": ()}
        )

    def prepared(self) -> Self:
        return StagedCommand.prepared(self.completed())


class ReadsResult(StagedCommand):
    result: ResultName | None = option(None, "Which result, such as unwrap. By default segment's, or the only one.")

    @property
    def shown(self) -> Project:
        """The project, showing that result."""
        return chosen_result(self.folder, self.result)


class NamesResult(StagedCommand):
    """It makes a label image beside that of `segment`. Its `folder` is the project with that result's name."""

    naming_flag: ClassVar[str] = "--result"

    @property
    def writes(self) -> bool:
        return True

    def request(self, options: type[Options]) -> NamedRequest:
        """`options` is the class of those that the labels depend on."""
        values = self.model_dump(mode="json", include=set(options.model_fields))
        typed, command = {name: getattr(self, name) for name in values}, name_of(type(self))
        return NamedRequest(command=command, project=self.project, options=values, cluster=self.cluster, typed=typed)

    def check(self) -> None:
        super().check()
        if (project := self.folder).result in (*STAGES, Project.result):
            raise ArgumentError(
                f"{self.naming_flag} is {project.result}, which is the name of a stage or its result. Give another."
            )
        for path in (project.segmentation, project.thresholded):
            if path.exists() and not Ledger(*project.ledger).plan:
                raise OverwriteError(
                    f"{path} exists, and mummyseg did not write it. Give another name with {self.naming_flag}."
                )
