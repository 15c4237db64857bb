"""Labelling the whole scan, block by block, in the staging folder."""

import functools
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..core.devices import CPU, Device
from ..core.geometry import Box, Shape, describe_shape
from ..core.keys import digest, file_digest
from ..core.units import parse_block
from ..execution.base import IDLE_WORKER_MEMORY
from ..execution.ledger import Ledger
from ..execution.runner import Block, Runner
from ..io.store import Layout
from ..model.block_sizes import block_for, is_flat, output_bytes
from ..model.file import load_model
from ..model.grey import GreyChoice, GreyMap
from ..model.memory import working_bytes
from ..model.model import Model
from ..networks.backend import require_tensorflow
from ..postprocessing.islands import LONGEST_ISLAND
from ..project.edits import Edits, would_replace_edits
from ..project.folder import Project
from ..project.labelling import Labelling
from ..project.outputs import Outputs
from ..project.own_labels import adopt_edits, user_labels
from ..project.publishing import Publisher
from ..project.pyramid import pyramid_phases
from ..project.result import StageResult
from ..project.scan import Scan
from ..project.user_labels import UserLabels


@dataclass(frozen=True)
class SegmentOptions:
    model: Path | None = None
    grey: GreyChoice = "check"
    block: Shape | None = None
    probabilities: bool | None = None
    """By default, as in the result that the project holds."""


@dataclass(frozen=True)
class Setup:
    """The options, settled for one scan."""

    scan: Scan
    model_file: Path
    trained: str | None
    """The result of the project's training, if the model is from there."""
    model: Model
    grey: GreyMap
    probabilities: bool
    block: Shape
    device: Device
    given: UserLabels

    @classmethod
    def of(cls, project: Project, options: SegmentOptions, device: Device = CPU) -> "Setup":
        scan, model_file = Scan.whole(project), options.model or project.model
        model = load_model(model_file)
        if model.network:
            require_tensorflow()
        model.check_voxel_size(scan.info.voxel_size_um)
        training = Ledger(project.records, "train")
        is_own = not options.model and training.result and training.done["model"].is_intact(project.root)
        last = model.history.specimens[-1] if model.history else None
        was_own = last and model_file.resolve().parent == project.models.resolve() and scan.is_that_of(last)
        has_learnt = bool(is_own or was_own)
        if last and has_learnt:
            grey = model.grey.map_for(scan.greys, last.grey)
        else:
            grey = model.grey_map(scan.greys, options.grey)
        trained, given = training.result if is_own else None, user_labels(project, model, has_learnt)
        probabilities = project.probabilities.exists() if options.probabilities is None else options.probabilities
        held = _held_block(project, file_digest(model_file) if is_flat(model) else None)
        block = options.block or block_for(model, scan.info.shape, device, probabilities, held)
        return cls(scan, model_file, trained, model, grey, probabilities, block, device, given)

    @property
    def worker_memory(self) -> int:
        """An estimate of a worker's peak, in bytes."""
        info = self.scan.info
        box = Box.of(info.shape).middle(self.block)
        read = sum(each.size for each in self.model.reads(box, info.shape).values()) * np.dtype(info.dtype).itemsize
        written = box.size * output_bytes(self.model, self.probabilities)
        # A read that is mirrored at the border is held twice.
        working = working_bytes(self.model, box, info.shape) if self.device.name == "cpu" else 0
        return IDLE_WORKER_MEMORY + 2 * read + written + working

    def labelling(self, place: Project) -> Labelling:
        outputs = Outputs.of(place, self.model, self.probabilities, self.given)
        image = self.scan.project.volume
        return Labelling.prepare(place.root, image, self.model, self.grey, outputs, self.device, self.given)


def _held_block(project: Project, model: str | None) -> Shape | None:
    """That of the unfinished or else the last result, whose blocks another shape would throw away. With a `model`'s
    digest, only if that made it."""
    plan = Ledger(project.records, "segment").plan
    return parse_block(plan.needs["block"]) if plan and model in (None, plan.needs["model"]) else None


def segment(project: Project, runner: Runner, options: SegmentOptions) -> StageResult:
    started = time.monotonic()
    adopted = adopt_edits(project)
    setup = Setup.of(project, options, runner.device)
    runner.cluster.check_memory(setup.worker_memory)
    scan, job = setup.scan, setup.labelling(project.staging)
    phases = segment_phases(setup, job)
    needs = scan.needs | {"model": file_digest(setup.model_file), "block": describe_shape(setup.block)}
    needs |= {"train": setup.trained} if setup.trained else {}
    publisher, computed = Publisher(project, phases, needs, adopted), 0
    if not publisher.keep_if_current():
        protect_edits(project)
        computed = publisher.compute(runner, partial(job.outputs.create, scan.info.shape, setup.block))
        job.outputs.describe(scan, setup.model, job.given)
        others = project.before_cleanup, project.probabilities, project.uncertainty
        publisher.publish(started, computed, job.outputs.metadata, others)
    return StageResult(output=project.segmentation, blocks=len(publisher.keys), computed=computed)


def protect_edits(project: Project) -> None:
    """Stop before any work that would replace edits which cannot be taken over."""
    if not (edits := Edits.of(project)).can_be_adopted:
        raise would_replace_edits(project, edits)


def segment_phases(setup: Setup, job: Labelling) -> list[list[Block]]:
    scan, model, whole = setup.scan, setup.model, Box.of(setup.scan.info.shape)
    layout = Layout.for_results(setup.block)
    geometry = setup.block if layout == Layout.of(setup.block) else layout
    shared = job.model.name, job.gain, geometry, len(job.outputs.probabilities)

    @functools.cache
    def key_of_slices(start: int, stop: int) -> str:
        """Slices change whole, so a key need only know which slices a block depends on."""
        box = whole.planes(start, stop).clipped(whole.shape)
        slices = [scan.digest_under(level, read) for level, read in model.reads(box, whole.shape).items()]
        given = filter(None, [job.given.digest_in(box), job.outputs.dtype != model.ids.dtype.name])
        return digest(shared, slices, setup.grey.offsets[start:stop].tolist(), *given)

    def key_around(box: Box, reach: int) -> str:
        return key_of_slices(max(box.start[0] - reach, 0), box.stop[0] + reach)

    boxes = list(whole.split(setup.block))
    phases = [[Block(str(box), key_around(box, 0), partial(job.label, box)) for box in boxes]]
    reach = LONGEST_ISLAND + 1 if model.islands else 0
    if model.islands:
        clean = partial(job.clean, model.islands)
        phases.append([Block(f"clean {box}", key_around(box, reach), partial(clean, box)) for box in boxes])
    return phases + pyramid_phases(
        whole.shape,
        job.outputs.grey_images,
        job.outputs.segmentation,
        lambda level, box: key_around(box.finer(level), reach + 6 * 2**level),
        setup.device,
    )
