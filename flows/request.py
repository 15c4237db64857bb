"""What a command asks for: its stages and their inputs, as plain values that Prefect can keep."""

import logging
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mummyseg import asemi
from mummyseg.classes import merged
from mummyseg.classifiers.base import Learner
from mummyseg.cluster.base import Cluster
from mummyseg.cluster.cuda import LocalCuda
from mummyseg.cluster.local import Local
from mummyseg.cluster.profile import load_profile
from mummyseg.cluster.runner import Runner
from mummyseg.cluster.running import Running
from mummyseg.devices import CPU, DEVICES, Device, DeviceName
from mummyseg.errors import MummysegError
from mummyseg.io.export import SliceFormat
from mummyseg.io.header import Pick
from mummyseg.io.labels.patches import Zero
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.model_file import load_model
from mummyseg.io.opening import open_stack
from mummyseg.io.project import Project, ScanInfo
from mummyseg.io.stack import Stack
from mummyseg.model.grey import GreyChoice
from mummyseg.networks.backend import require_tensorflow
from mummyseg.settings import Settings, changed_preset, load_settings
from mummyseg.stages import (
    compare,
    evaluate,
    export,
    ingest,
    plan,
    preview,
    pyramid,
    report,
    segment,
    suggest,
    train,
    verify,
)
from mummyseg.stages.lesson import LabelledScan
from mummyseg.stages.scan import Scan
from mummyseg.stages.training_labels import TrainingLabels
from mummyseg.text_files import read_values
from mummyseg.training.search import SpaceName
from mummyseg.units import parse_block, parse_region, parse_voxel_size

Stage = Literal[
    "ingest",
    "pyramid",
    "tune",
    "train",
    "compare",
    "plan",
    "preview",
    "segment",
    "report",
    "evaluate",
    "test",
    "export",
    "measure",
    "suggest",
    "verify",
]
# A job, or a later `retry`, may start in another folder.
Where = Annotated[Path, AfterValidator(Path.absolute)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given or ())
]

# Decoding and checksums are for the CPU. The report needs no workers, so it takes those that are there.
_ON_THE_DEVICE = {"pyramid", "train", "compare", "plan", "preview", "segment", "report", "test"}
_MOST_TUNE_SAMPLES = 100_000
_WITHOUT_LOCK = {"plan", "preview", "evaluate", "export", "measure", "suggest"}

Options = TypeVar("Options")

logger = logging.getLogger("mummyseg")


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    stages: tuple[Stage, ...] = ("ingest", "pyramid", "train", "segment", "report")
    project: Where
    scan: Where | None = None
    labels: Where | None = None
    validation: Where | None = None
    test: Where | None = None
    classes: Where | None = None
    also: dict[Where, Where] = Field(default_factory=dict)
    presets: Names = ()
    folds: int = Field(default=5, ge=2, le=100)
    out: Where | None = None
    series: str | None = None
    channel: int | None = Field(default=None, ge=1)
    time: int | None = Field(default=None, ge=1)
    nan: float | None = Field(default=None, gt=-1e38, lt=1e38)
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
    trials: int | None = Field(default=None, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    samples: int | None = Field(default=None, ge=100)
    count: int = Field(default=5, ge=1)
    level: int | None = Field(default=None, ge=0)
    only: Names = ()
    remove: Names = ()
    slices: SliceFormat | None = None
    masks: bool = False
    soft: bool = False
    bits: Literal[8, 16] | None = None
    min_voxels: int = Field(default=1, ge=1)
    largest: int = Field(default=5, ge=0)
    implant: Names = ()
    bone: Names = ()
    distance: str | None = None
    workers: int | None = Field(default=None, ge=1)
    cluster: str | None = None
    device: DeviceName | None = None

    @classmethod
    def of(cls, **options: Any) -> Self:
        if (cluster := options.get("cluster")) is not None:
            options["cluster"] = str(Path(cluster).absolute() if Path(cluster).is_file() else cluster)
        options["also"] = _as_pairs(options.get("also") or {})
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise MummysegError(
                f"--{str(fault['loc'][0]).replace('_', '-')} is {fault['input']}. {fault['msg']}."
            ) from None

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
        if _ON_THE_DEVICE.intersection(self.stages) - {"plan", "report", "test"}:
            self.open_cluster(self.chosen_device).check_device()
        if {"train", "compare"} & set(self.stages) and self.chosen_device.name == "gpu":
            for learner in self._learners:
                learner.on_gpu()

    def check(self) -> None:
        """Meet faults in the inputs now, before anything is started or written. What is read is kept."""
        _ = self._voxel_size, self._segment_options
        cluster = self.open_cluster()
        if learns := {"train", "tune", "compare"} & set(self.stages):
            if any(each.network for each in self._all_settings):
                require_tensorflow()
            for learner in self._learners:
                learner.require_library()
        if "ingest" in self.stages or ("plan" in self.stages and self.scan):
            ingest.check_same_scan(self._stack, self.folder)
        else:
            self.folder.info()
        if "ingest" in self.stages:
            cluster.check_memory(ingest.worker_memory(self._stack))
            self._stack.probe()
        if learns:
            self._labelling.check("ingest" not in self.stages)
            _ = self._others
        if "test" in self.stages:
            self._label_files(self.test)
        for path in filter(None, (self.model, self.update if learns else None)):
            model = load_model(path)
            if model.network:
                require_tensorflow()
            if "plan" not in self.stages:
                model.check_voxel_size(self._scan_info.voxel_size_um)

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

                file, (labels, validation) = self._tune_file, self._labelling.read()
                trials = self.trials or (file.trials if file else TuneOptions.trials)
                samples = self.samples or (
                    min(file.samples_per_class, _MOST_TUNE_SAMPLES) if file else TuneOptions.samples_per_class
                )
                options = TuneOptions(file or self.space, trials, self.minutes, samples)
                return tune(project, runner, labels, self._settings, options, validation)
            case "train":
                labels, validation = self._labelling.read()
                return train.train(
                    project, runner, labels, self._settings, self._update, validation, self._others, self.grey
                )
            case "compare":
                own = LabelledScan(Scan.whole(project), self._labelling.read()[0])
                scans = [own, *self._others]
                return compare.compare(
                    project, runner, scans, self._contenders, self.folds, self.grey, self.only, self.out
                )
            case "plan":
                return plan.plan(project, runner.cluster, self._segment_options, self._stack if self.scan else None)
            case "preview":
                region = parse_region(self.region or ":", project.info().shape, preview.LARGEST_REGION)
                return preview.preview(project, runner, self._segment_options, region)
            case "segment":
                return segment.segment(project, runner, self._segment_options)
            case "report":
                return report.report(project)
            case "evaluate" | "test":
                return evaluate.evaluate(project, runner, self._label_files(self.test or self.labels), self.zero)
            case "export":
                return export.export(project, runner, _given(self.out, "an output"), self._as(export.ExportOptions))
            case "measure":
                from mummyseg.stages.measure import MeasureOptions, measure  # SciPy is slow to import.

                return measure(project, runner, self._as(MeasureOptions))
            case "suggest":
                return suggest.suggest(project, runner, self.count)
            case "verify":
                return verify.verify(project, runner)

    def _as(self, kind: type[Options]) -> Options:
        """The options that a stage's dataclass has too."""
        return kind(**{name: getattr(self, name) for name in kind.__annotations__})

    @cached_property
    def _stack(self) -> Stack:
        return open_stack(_given(self.scan, "a scan"), self._as(Pick))

    @cached_property
    def _scan_info(self) -> ScanInfo:
        return (
            ingest.scan_info(self.folder, self._stack, self._voxel_size)
            if "ingest" in self.stages
            else self.folder.info()
        )

    def _label_files(self, path: Path | None) -> LabelFiles:
        return LabelFiles.open(_given(path, "labels"), self._scan_info, self.classes)

    @cached_property
    def _labelling(self) -> TrainingLabels:
        known = merged(self._update.model.classes if self._update else (), self._settings.classes)
        validation = self._label_files(self.validation) if self.validation else None
        return TrainingLabels(self.folder, self._label_files(self.labels), validation, self.zero, known)

    @cached_property
    def _tune_file(self) -> asemi.TuneFile | None:
        values = read_values(self.config)
        is_one = self.config and "tune" in self.stages and asemi.is_for_tuning(values)
        return asemi.TuneFile.of(values, self.config) if is_one and self.config else None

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
        using = [each for each in self._all_settings if not each.network or each.training.model_labelled]
        return [step.classifier for each in using for step in (each, each.second_pass) if step]

    @property
    def _all_settings(self) -> list[Settings]:
        return list(self._contenders.values()) if "compare" in self.stages else [self._settings]

    @cached_property
    def _contenders(self) -> dict[str, Settings]:
        """Presets, or settings files that change the default."""
        names = [
            part.strip() for name in self.presets for part in ([name] if Path(name).is_file() else name.split(","))
        ]
        if not names or len(set(names)) < len(names):
            raise MummysegError("Give --presets with different names or settings files, such as default,unet.")
        return {name: load_settings(config=name) if Path(name).suffix else load_settings(name) for name in names}

    @cached_property
    def _others(self) -> list[LabelledScan]:
        """Their names and colours keep the ids that they have in the project's own labels."""
        scans, known = [], merged(self._labelling.classes(), self._labelling.known) if self.also else ()
        for root, path in self.also.items():
            if root.resolve() == self.project.resolve():
                raise MummysegError(f"--also names {root}, which is the project itself. Name another scan's project.")
            scan = Scan.whole(Project.at(root))
            labels, _ = TrainingLabels(
                scan.project, LabelFiles.open(path, scan.info, self.classes), None, self.zero, known
            ).read()
            scans.append(LabelledScan(scan, labels))
            known = merged(labels.classes, known)
        return scans

    @cached_property
    def _settings(self) -> Settings:
        chosen, tuned = self.preset or self.config, self.folder.tuned_settings
        if self._update:
            if chosen:
                raise MummysegError(f"--update keeps the settings of {self.update}. Leave out --preset and --config.")
            return self._update.history.settings
        if self._tune_file:
            return [changed_preset(self.preset, changes, self.config) for changes in self._tune_file.ends()][0]  # noqa: RUF015
        if not chosen and "tune" not in self.stages and tuned.exists():
            logger.info(
                "Using the settings in %s. Tuning saw these slices, so held-out scores flatter a little.", tuned
            )
            return load_settings(config=tuned)
        return load_settings(self.preset, self.config)


def _as_pairs(also: Any) -> Any:
    """From the command line's PROJECT=LABELS."""
    if isinstance(also, Mapping):
        return also
    if odd := [each for each in also if "=" not in each]:
        raise MummysegError(f"--also is {odd[0]}. Write an ingested project and its labels as PROJECT=LABELS.")
    return dict(each.split("=", 1) for each in also)


def _given(path: Path | None, what: str) -> Path:
    if path is None:
        raise MummysegError(f"These stages need {what}. Give the path.")
    return path
