"""A result: a label image with its pyramid, its records and its provenance. Every command publishes one this way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core.classes import LabelClass
from ..core.devices import Device
from ..core.geometry import Box, Shape, as_shape
from ..core.provenance import ModelRecord
from ..core.readable import Lines, Readable
from ..execution.runner import Phases, Runner, block_count
from ..io import ome, store
from .edits import Edits, protect_edits
from .named_request import NamedRequest
from .provenance import new_result_provenance
from .publishing import Publisher
from .pyramid import pyramid_phases
from .scan import StoredScan
from .user_labels import UserLabels


class StageResult(Readable):
    """What a stage that writes blocks tells its caller."""

    output: Path
    blocks: int
    computed: int
    """The others were already done."""

    def lines(self) -> Lines:
        yield f"Labels: {self.output}"


@dataclass(frozen=True)
class Image:
    """One that is written beside a result's labels, in the staging folder."""

    path: Path
    dtype: str
    is_shown: bool = True
    """It then has a pyramid and a description, for viewers. The others serve later blocks."""
    shape: Shape | None = None
    """By default the scan's."""
    block: Shape | None = None
    """By default that of the labels."""


@dataclass(frozen=True)
class Result:
    scan: StoredScan
    classes: Sequence[LabelClass]
    """By rising id."""
    block: Shape
    phases: Phases
    """They write level 0 in the project's staging folder."""
    key_around: Callable[[Box], str]
    """The key of all that the labels in a box depend on."""
    images: Sequence[Image] = ()
    needs: Mapping[str, str] = field(default_factory=dict)
    """What it is made from, beside the scan."""
    training_slices: Sequence[int] = ()
    user_labels: UserLabels = field(default_factory=UserLabels)
    """The user's own labels, which it holds."""
    adopted: Edits = field(default_factory=Edits)
    """The edits to the last result that are among those."""
    model: ModelRecord | None = None
    found: Mapping[str, Any] = field(default_factory=dict)
    """What the command chose itself, such as thresholds. These two go into its provenance."""
    found_classes: Callable[[], Sequence[LabelClass]] | None = None
    """For a legend that the blocks work out. `classes` then need only end in the highest id that it may have."""

    def publish(self, runner: Runner, started: float, request: NamedRequest | None = None) -> StageResult:
        """Compute the blocks that are missing or out of date, and put the whole in place in one step.

        `started` is by `time.monotonic`. `request` is the command behind a named result.
        """
        project = self.scan.project
        publisher, computed = Publisher(project, self.all_phases(runner.device), self._needs, self.adopted), 0
        if not (is_current := publisher.keep_if_current()):
            protect_edits(project)
        if request:
            request.save_unless_conflicting(project, is_current)
        if not is_current:
            computed = publisher.compute(runner, self._create)
            publisher.publish(started, computed, self._describe(request), keep=project.keeps_earlier.exists())
        return StageResult(output=project.segmentation, blocks=block_count(publisher.phases), computed=computed)

    def all_phases(self, device: Device) -> Phases:
        def key(level: int, box: Box) -> str:
            # The blurs on the way up to a level reach less than six of its voxels.
            return self.key_around(box.finer(level).grown(as_shape([6 << level] * 3)))

        shown = [image.path for image in self.images if image.is_shown]
        return [*self.phases, *pyramid_phases(self.scan.info.shape, shown, self._labels, key, device)]

    @property
    def _labels(self) -> Path:
        return self.scan.project.staging.segmentation

    @property
    def _needs(self) -> dict[str, str]:
        return {**self.scan.needs, **self.needs}

    def _create(self) -> None:
        shape, dtype = self.scan.info.shape, np.min_scalar_type(self.classes[-1].id).name
        fill = store.unused_id({each.id for each in self.classes}, dtype)
        store.create_levels(self._labels, shape, dtype, store.Layout.for_results(self.block), fill)
        for each in self.images:
            store.create_levels(
                each.path, each.shape or shape, each.dtype, store.Layout.for_results(each.block or self.block)
            )

    def _describe(self, request: NamedRequest | None) -> list[Path]:
        """Write what viewers and later commands read about the images, and give those files."""
        info, shown = self.scan.info, [image for image in self.images if image.is_shown]
        legend = self.found_classes() if self.found_classes else self.classes
        ome.describe_image(self._labels, info, **ome.label_legend(legend, version="0.5"))
        held = [file.name for file in self.user_labels.kept_in(self.scan.project.held_labels).files]
        made = new_result_provenance(self.scan, request, held, self.model, self.found)
        ome.note_provenance(self._labels, self.training_slices, held, made, self._needs)
        for image in shown:
            window = ome.display_window(0, 255) if image.dtype == "uint8" else {}
            ome.describe_image(image.path, info, **window)
        paths = self._labels, *(image.path for image in shown)
        return [file for path in paths for file in (path / store.METADATA, *store.level_metadata(path))]
