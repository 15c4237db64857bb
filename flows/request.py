"""Checking a command, choosing its cluster, and calling its stages."""

from functools import cached_property
from uuid import uuid4

from pydantic import BaseModel

from mummyseg.core.devices import CPU, DEVICES, Device
from mummyseg.core.errors import MummysegError
from mummyseg.core.units import parse_region
from mummyseg.execution.base import Cluster
from mummyseg.execution.cuda import LocalCuda
from mummyseg.execution.local import Local
from mummyseg.execution.profile import load_profile
from mummyseg.execution.runner import Runner
from mummyseg.execution.running import Running
from mummyseg.model.file import load_model
from mummyseg.networks.backend import require_tensorflow
from mummyseg.project import preview, pyramid
from mummyseg.project.named_result import check_name
from mummyseg.project.published import chosen_result
from mummyseg.project.scan import Scan
from mummyseg.stages import classical, compare, evaluate, export, ingest, plan, report, segment, suggest, train, verify
from mummyseg.training.training_set import LabelledScan

from .inputs import Inputs, given
from .options import Stage as Stage

# Decoding and checksums are for the CPU. The report needs no workers, so it takes those that are there.
_ON_THE_DEVICE = {"pyramid", "train", "compare", "plan", "preview", "segment", "report", "test"}
_READ_A_RESULT = {"report", "evaluate", "export", "measure"}
_MOST_TUNE_SAMPLES = 100_000


class Request(Inputs):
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
        if self.makes_named_result:
            check_name(self.folder)
        if "unwrap" in self.stages:
            _ = self._marks
        if "classical" in self.stages:
            self._as(classical.ClassicalOptions).check()
        if "test" in self.stages:
            self._label_files(self.test)
        for path in filter(None, (self.model, self.update if learns else None)):
            model = load_model(path)
            if model.network:
                require_tensorflow()
            if "plan" not in self.stages:
                model.check_voxel_size(self._scan_info.voxel_size_um)

    def protect_edits(self) -> None:
        """Before work on the way to `segment`, which would otherwise meet them only at its end."""
        if "segment" in self.stages:
            segment.protect_edits(self.folder)

    def open_cluster(self, device: Device = CPU) -> Cluster:
        if not self.cluster:
            return (LocalCuda if device.name == "gpu" else Local)(self.workers)
        if self.workers:
            raise InputError("--workers counts processes on this machine. Leave it out with --cluster.")
        if "://" in self.cluster:
            return Running(self.cluster, device)
        from mummyseg.execution.slurm import Slurm  # dask-jobqueue is slow to import.

        # Work without the lock needs jobs and keys of its own, beside those of a run.
        folder = self.folder.jobs if self.writes else self.folder.jobs / uuid4().hex[:8]
        return Slurm(load_profile(self.cluster), folder, device)

    def perform(self, stage: Stage, runner: Runner) -> BaseModel:
        project = chosen_result(self.folder, self.result) if stage in _READ_A_RESULT else self.folder
        match stage:
            case "ingest":
                return ingest.ingest(project, runner, self._stack, self._voxel_size)
            case "pyramid":
                return pyramid.build_pyramid(project, runner)
            case "tune":
                from mummyseg.stages.tune import (
                    TuneOptions,  # Optuna is slow to import.
                    tune,  # Optuna is slow to import.
                )

                file, (labels, validation) = self._tune_file, self._labelling.read()
                trials = self.trials or (file.trials if file else TuneOptions.trials)
                samples = self.samples or (
                    min(file.samples_per_class, _MOST_TUNE_SAMPLES) if file else TuneOptions.samples_per_class
                )
                options = TuneOptions(file or self.space, trials, self.minutes, samples)
                return tune(project, runner, labels, self._settings, options, validation)
            case "train":
                labels, validation = self._labelling.read()
                inputs = self._settings, self._update, validation, self._others, self.grey_choice
                return train.train(project, runner, labels, *inputs, before_work=self.protect_edits)
            case "compare":
                own = LabelledScan(Scan.whole(project), self._labelling.read()[0])
                scans = [own, *self._others]
                return compare.compare(
                    project, runner, scans, self._contenders, self.folds, self.grey_choice, self.only, self.out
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
                return export.export(project, runner, given(self.out, "an output"), self._as(export.ExportOptions))
            case "measure":
                from mummyseg.stages.measure import (
                    MeasureOptions,  # SciPy is slow to import.
                    measure,  # SciPy is slow to import.
                )

                return measure(project, runner, self._as(MeasureOptions))
            case "suggest":
                return suggest.suggest(project, runner, self.count)
            case "unwrap":
                from mummyseg.stages.unwrap import (
                    UnwrapOptions,  # SciPy is slow to import.
                    unwrap,  # SciPy is slow to import.
                )

                return unwrap(project, runner, self._as(UnwrapOptions), self._marks)
            case "classical":
                return classical.classical(project, runner, self._as(classical.ClassicalOptions))
            case "verify":
                return verify.verify(project, runner)
