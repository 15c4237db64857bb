"""What a command asks for: its stages and their inputs, as plain values that Prefect can keep."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mummyseg.classifiers.base import Learner
from mummyseg.cluster.base import Cluster
from mummyseg.cluster.cuda import LocalCuda
from mummyseg.cluster.local import Local
from mummyseg.cluster.profile import load_profile
from mummyseg.cluster.progress import progress
from mummyseg.cluster.runner import Runner
from mummyseg.cluster.running import Running
from mummyseg.devices import CPU, DEVICES, Device, DeviceName
from mummyseg.errors import MummysegError
from mummyseg.io.labels import Labels, Zero, open_labels, read_labels
from mummyseg.io.model_file import load_model
from mummyseg.io.project import Project
from mummyseg.io.stack import Stack, open_stack
from mummyseg.model.grey import GreyChoice
from mummyseg.settings import Settings, load_settings
from mummyseg.stages import evaluate, export, ingest, plan, preview, pyramid, report, segment, suggest, train, verify
from mummyseg.training.search import SpaceName
from mummyseg.units import parse_block, parse_region, parse_voxel_size

Stage = Literal[
    "ingest",
    "pyramid",
    "tune",
    "train",
    "plan",
    "preview",
    "segment",
    "report",
    "evaluate",
    "export",
    "suggest",
    "verify",
]
# A job, or a later `retry`, may start in another folder.
Where = Annotated[Path, AfterValidator(Path.absolute)]

# Decoding and checksums are for the CPU. The report needs no workers, so it takes those that are there.
_ON_THE_DEVICE = {"pyramid", "train", "plan", "preview", "segment", "report"}
_WITHOUT_LOCK = {"plan", "preview", "evaluate", "export", "suggest"}

logger = logging.getLogger("mummyseg")


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    stages: tuple[Stage, ...] = ("ingest", "pyramid", "train", "segment", "report")
    project: Where
    scan: Where | None = None
    labels: Where | None = None
    out: Where | None = None
    voxel_size: str | None = None
    zero: Zero | None = None
    preset: str | None = None
    config: Where | None = None
    update: Where | None = None
    model: Where | None = None
    grey: GreyChoice = "check"
    block_size: str | None = None
    probabilities: bool | None = None
    region: str | None = None
    space: SpaceName = "wide"
    trials: int = Field(default=200, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    samples: int = Field(default=16_000, ge=100)
    count: int = Field(default=5, ge=1)
    workers: int | None = Field(default=None, ge=1)
    cluster: str | None = None
    device: DeviceName | None = None

    @classmethod
    def of(cls, **options: Any) -> Self:
        if (cluster := options.get("cluster")) is not None:
            options["cluster"] = str(Path(cluster).absolute() if Path(cluster).is_file() else cluster)
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise MummysegError(f"--{fault['loc'][0]} is {fault['input']}. {fault['msg']}.") from None

    @property
    def folder(self) -> Project:
        return Project.at(self.project)

    @property
    def writes(self) -> bool:
        return not _WITHOUT_LOCK.issuperset(self.stages)

    @cached_property
    def chosen_device(self) -> Device:
        is_profile = self.cluster and "://" not in self.cluster
        return DEVICES[self.device or ("gpu" if is_profile and load_profile(self.cluster or "").gpus else "cpu")]

    def device_for(self, stage: Stage) -> Device:
        return self.chosen_device if stage in _ON_THE_DEVICE else CPU

    def check_device(self) -> None:
        """A plan may be made far from the GPUs."""
        if _ON_THE_DEVICE.intersection(self.stages) - {"plan", "report"}:
            self.open_cluster(self.chosen_device).check_device()
        if "train" in self.stages and self.chosen_device.name == "gpu":
            for learner in self._learners:
                learner.on_gpu()

    def check(self) -> None:
        """Meet faults in the inputs now, before anything is started or written. What is read is kept."""
        _ = self._voxel_size, self._segment_options
        cluster = self.open_cluster()
        if learns := {"train", "tune"} & set(self.stages):
            for learner in self._learners:
                learner.require_library()
        if "ingest" in self.stages or ("plan" in self.stages and self.scan):
            ingest.check_same_scan(self._stack, self.folder)
        else:
            self.folder.info()
        if "ingest" in self.stages:
            cluster.check_memory(ingest.worker_memory(self._stack))
        if learns:
            _ = self._labels
        for path in filter(None, (self.model, self.update if learns else None)):
            held = self.folder.info().voxel_size_um if self.folder.info_file.exists() else None
            model = load_model(path)
            if "plan" not in self.stages:
                model.check_voxel_size(self._voxel_size or held)

    def open_cluster(self, device: Device = CPU) -> Cluster:
        if not self.cluster:
            return (LocalCuda if device.name == "gpu" else Local)(self.workers)
        if self.workers:
            raise MummysegError("--workers counts processes on this machine. Leave it out with --cluster.")
        if "://" in self.cluster:
            return Running(self.cluster, device)
        from mummyseg.cluster.slurm import Slurm  # dask-jobqueue is slow to import.

        # Work without the lock needs jobs and keys of its own, beside those of a run.
        folder = self.folder.jobs if self.writes else self.folder.jobs / uuid4().hex[:8]
        return Slurm(load_profile(self.cluster), folder, device)

    def perform(self, stage: Stage, runner: Runner) -> BaseModel:
        project = self.folder
        match stage:
            case "ingest":
                return ingest.ingest(project, runner, self._stack, self._voxel_size)
            case "pyramid":
                return pyramid.build_pyramid(project, runner)
            case "tune":
                from mummyseg.stages.tune import TuneOptions, tune  # Optuna is slow to import.

                options = TuneOptions(self.space, self.trials, self.minutes, self.samples)
                return tune(project, runner, self._labels, self._settings, options)
            case "train":
                return train.train(project, runner, self._labels, self._settings, self._update)
            case "plan":
                return plan.plan(project, runner.cluster, self._segment_options, self._stack if self.scan else None)
            case "preview":
                region = parse_region(self.region or ":", project.info().shape)
                return preview.preview(project, runner, self._segment_options, region)
            case "segment":
                return segment.segment(project, runner, self._segment_options)
            case "report":
                return report.report(project)
            case "evaluate":
                return evaluate.evaluate(project, runner, self._label_stack, self.zero)
            case "export":
                return export.export(project, _given(self.out, "an output file"))
            case "suggest":
                return suggest.suggest(project, runner, self.count)
            case "verify":
                return verify.verify(project, runner)

    @cached_property
    def _stack(self) -> Stack:
        return open_stack(_given(self.scan, "a scan"))

    @cached_property
    def _label_stack(self) -> Stack:
        shape = self._stack.shape if "ingest" in self.stages else self.folder.info().shape
        return open_labels(_given(self.labels, "labels"), shape)

    @cached_property
    def _labels(self) -> Labels:
        with progress("labels", self._label_stack.shape[0]) as advance:
            return read_labels(self._label_stack, self.zero, advance)

    @cached_property
    def _voxel_size(self) -> tuple[float, float, float] | None:
        return None if self.voxel_size is None else parse_voxel_size(self.voxel_size)

    @cached_property
    def _segment_options(self) -> segment.SegmentOptions:
        block = None if self.block_size is None else parse_block(self.block_size)
        return segment.SegmentOptions(self.model, self.grey, block, self.probabilities)

    @cached_property
    def _update(self) -> train.Update | None:
        return train.Update.of(self.update, self.grey) if self.update else None

    @property
    def _learners(self) -> list[Learner]:
        second = self._settings.second_pass
        return [self._settings.classifier, *([second.classifier] if second else [])]

    @cached_property
    def _settings(self) -> Settings:
        chosen, tuned = self.preset or self.config, self.folder.tuned_settings
        if self._update:
            if chosen:
                raise MummysegError(f"--update keeps the settings of {self.update}. Leave out --preset and --config.")
            return self._update.history.settings
        if not chosen and "tune" not in self.stages and tuned.exists():
            logger.info(
                "Using the settings in %s. Tuning saw these slices, so held-out scores flatter a little.", tuned
            )
            return load_settings(config=tuned)
        return load_settings(self.preset, self.config)


def _given(path: Path | None, what: str) -> Path:
    if path is None:
        raise MummysegError(f"These stages need {what}. Give the path.")
    return path
