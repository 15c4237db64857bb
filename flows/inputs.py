"""Reading what a command's options name, each thing once."""

import logging
from functools import cached_property
from pathlib import Path

from mummyseg.classifiers.base import Learner
from mummyseg.core.arrays import Array
from mummyseg.core.classes import merged
from mummyseg.core.errors import MummysegError
from mummyseg.core.text_files import read_values
from mummyseg.core.units import parse_block, parse_voxel_size
from mummyseg.io.header import Selection
from mummyseg.io.labels.reading import LabelFiles
from mummyseg.io.opening import open_stack
from mummyseg.io.stack import Stack
from mummyseg.project.folder import Project, ScanInfo
from mummyseg.project.scan import Scan
from mummyseg.project.training_labels import TrainingLabels
from mummyseg.settings import asemi
from mummyseg.settings.presets import Settings, changed_preset, load_settings
from mummyseg.stages import ingest, segment, train
from mummyseg.training.training_set import LabelledScan

from .options import Options

logger = logging.getLogger("mummyseg")


class Inputs(Options):
    @cached_property
    def _stack(self) -> Stack:
        return open_stack(given(self.scan, "a scan"), self._as(Selection))

    @cached_property
    def _scan_info(self) -> ScanInfo:
        return (
            ingest.scan_info(self.folder, self._stack, self._voxel_size)
            if "ingest" in self.stages
            else self.folder.info()
        )

    def _label_files(self, path: Path | None) -> LabelFiles:
        return LabelFiles.open(given(path, "labels"), self._scan_info, self.classes)

    @cached_property
    def _labelling(self) -> TrainingLabels:
        known = merged(self._update.model.classes if self._update else (), self._settings.classes)
        validation = self._label_files(self.validation) if self.validation else None
        corrections = [self._label_files(path) for path in self.corrections]
        return TrainingLabels(self.folder, self._label_files(self.labels), validation, self.zero, known, corrections)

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
        return segment.SegmentOptions(self.model, self.grey_choice, block, self.probabilities)

    @cached_property
    def _marks(self) -> Array:
        from mummyseg.stages.unwrap import UnwrapOptions  # SciPy is slow to import.

        return self._as(UnwrapOptions).marks(self._scan_info)

    @cached_property
    def _update(self) -> train.Update | None:
        return train.Update.of(self.update, self.grey_choice) if self.update else None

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
            raise InputError("Give --presets with different names or settings files, such as default,unet.")
        return {name: load_settings(config=name) if Path(name).suffix else load_settings(name) for name in names}

    @cached_property
    def _others(self) -> list[LabelledScan]:
        """Their names and colours keep the ids that they have in the project's own labels."""
        scans, known = [], merged(self._labelling.classes(), self._labelling.known) if self.also else ()
        for root, path in self.also.items():
            if root.resolve() == self.project.resolve():
                raise InputError(f"--also names {root}, which is the project itself. Name another scan's project.")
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
                raise InputError(
                    f"--update keeps the settings of {self.update}. Leave out --preset and --config, or if the "
                    "project remembers --update, give `--forget update`."
                )
            if tuned.exists():
                logger.info("Not using %s, since --update keeps the settings of its model.", tuned)
            return self._update.history.settings
        if self._tune_file:
            lowest, _ = (changed_preset(self.preset, changes, self.config) for changes in self._tune_file.ends())
            return lowest
        if not chosen and "tune" not in self.stages and tuned.exists():
            logger.info(
                "Using the settings in %s. Tuning saw these slices, so held-out scores flatter a little.", tuned
            )
            return load_settings(config=tuned)
        return load_settings(self.preset, self.config)


def given(path: Path | None, what: str) -> Path:
    if path is None:
        raise InputError(f"These stages need {what}. Give the path.")
    return path
