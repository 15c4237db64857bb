"""Search for settings, which train then uses. Run it again to resume."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

from ..core.classes import ClassName
from ..core.text_files import read_values
from ..driver.learning import Learning, SettingsOptions
from ..driver.options import ANY_CASE, option
from ..execution.runner import Runner
from ..project.remembered import LABELLING, SETTINGS, Remembered, Values
from ..project.tuning import TuneOptions, tune
from ..project.tuning_log import TuneResult
from ..settings.asemi import TuneFile, is_for_tuning
from ..settings.presets import Settings, changed_preset, load_settings
from ..training.search import SpaceName

_MOST_SAMPLES = 100_000


class Tune(SettingsOptions, Learning):
    """
    Examples
    --------
    >>> tuned = mummyseg.tune("project", "labels.tif", trials=2)
    """

    space: Annotated[SpaceName, ANY_CASE] = option("wide", "What to search.")
    trials: int | None = option(None, "Stop at this many, counting earlier runs. By default 200.", ge=1)
    minutes: float | None = option(None, "Start no trial after this long.", gt=0)
    samples: int | None = option(None, "Voxels per class. By default 16,000.", ge=100)

    def earlier_options(self, memory: Remembered) -> Values:
        settings = memory.of_stage("tune") or memory.of_stage("train", *SETTINGS) or memory.before_tuning or {}
        return memory.of_stage("train", *LABELLING) | settings

    @cached_property
    def _asemi_file(self) -> TuneFile | None:
        values = read_values(self.config)
        return TuneFile.of(values, self.config) if self.config and is_for_tuning(values) else None

    @cached_property
    def _settings(self) -> Settings:
        if not self._asemi_file:
            return load_settings(self.preset, self.config)
        lowest, _ = (changed_preset(self.preset, changes, self.config) for changes in self._asemi_file.ends())
        return lowest

    @property
    def known_classes(self) -> Sequence[ClassName]:
        return self._settings.classes

    def check(self) -> None:
        super().check()
        self._settings.require_libraries()
        self.training_labels.read()

    def work(self, runner: Runner) -> TuneResult:
        file, (labels, validation) = self._asemi_file, self.all_labels()
        trials = self.trials or (file.trials if file else TuneOptions.trials)
        samples = min(file.samples_per_class, _MOST_SAMPLES) if file else TuneOptions.samples_per_class
        options = TuneOptions(file or self.space, trials, self.minutes, self.samples or samples)
        return tune(self.folder, runner, labels, self._settings, options, validation)
