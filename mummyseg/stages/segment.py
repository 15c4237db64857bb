"""Labelling the whole scan, block by block, in the staging folder."""

import functools
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..classes import LabelClass
from ..classifiers.decisions import decide
from ..cleanup.islands import LONGEST_ISLAND, Islands
from ..cluster.ledger import Ledger
from ..cluster.runner import Block, Runner, Written, is_current, keys_of
from ..digests import digest, file_digest
from ..geometry import Box, Shape
from ..io import store
from ..io.files import replacing
from ..io.model_file import load_model, save_model
from ..io.project import Project
from ..model.grey import GreyChoice, GreyMap
from ..model.model import Model
from .outputs import Outputs, prepare_staging, publish
from .pyramid import pyramid_phases
from .result import StageResult
from .scan import Scan

# Larger blocks mean less halo and fewer files; smaller ones keep more workers busy.
_BLOCKS: tuple[Shape, ...] = (256, 512, 512), (256, 256, 256), (128, 256, 256), (64, 256, 256), (64, 128, 128)
_BLOCKS_WANTED = (4096, 512, 48, 8, 1)
_MOST_OUTPUT_BYTES = 2**29


@dataclass(frozen=True)
class SegmentOptions:
    model: Path | None = None
    grey: GreyChoice = "check"
    block: Shape | None = None
    probabilities: bool | None = None
    """By default, as in the result that the project holds."""


def block_shape(shape: Shape, bytes_per_voxel: int) -> Shape:
    """It does not depend on the number of workers, so that a run can resume with more or fewer."""
    for block, wanted in zip(_BLOCKS, _BLOCKS_WANTED, strict=True):
        voxels = Box.of(block).size
        if Box.of(shape).size >= wanted * voxels and voxels * bytes_per_voxel <= _MOST_OUTPUT_BYTES:
            return block
    return _BLOCKS[-1]


def segment(project: Project, runner: Runner, options: SegmentOptions) -> StageResult:
    started, scan = time.monotonic(), Scan.whole(project)
    model_file = options.model or project.model
    model = load_model(model_file)
    model.check_voxel_size(scan.info.voxel_size_um)
    grey = model.grey.map_for(scan.profiles, options.grey if options.model else "same")
    wants_probabilities = project.probabilities.exists() if options.probabilities is None else options.probabilities
    outputs = Outputs.of(project.staging, model, wants_probabilities)
    block = options.block or block_shape(scan.info.shape, 3 + len(outputs.probabilities))
    job = _Job.stage(project, model, grey, outputs)
    phases = _phases(scan, model, grey, job, block)
    needs = {
        "ingest": scan.digest,
        "model": file_digest(model_file),
        "voxel size": str(scan.info.voxel_size_um),
    }
    if not options.model and (trained := Ledger(project.records, "train").result):
        needs["train"] = trained
    ledger, keys, computed = Ledger(project.records, "segment"), keys_of(phases), 0
    if not (is_current(ledger, project.root, keys, needs) and (project.segmentation / "zarr.json").exists()):
        prepare_staging(project, ledger, keys)
        outputs.create(scan.info.shape, model, block)
        computed = runner.write_blocks(ledger, project.staging.root, phases, needs)
        outputs.describe(scan, model)
        publish(project)
        ledger.finish(started, computed)
    project.clear_staging()
    return StageResult(output=project.segmentation, blocks=len(keys), computed=computed)


@dataclass(frozen=True)
class _Job:
    """What all blocks share, by path: a worker loads it once."""

    image: Path
    model: Path
    offsets: Path
    gain: float
    outputs: Outputs

    @classmethod
    def stage(cls, project: Project, model: Model, grey: GreyMap, outputs: Outputs) -> "_Job":
        """The files are named by their content, which leaves out all that does not change a label."""
        unnamed = tuple(LabelClass.unnamed(each.id) for each in model.classes)
        bare = model.model_copy(
            update={
                "history": None,
                "classes": unnamed,
                "grey": model.grey.model_copy(update={"dark": 0.0, "bright": 1.0}),
            }
        )
        folder = project.staging.root
        save_model(bare, folder / "model")
        model_file = (folder / "model").replace(folder / f"{file_digest(folder / 'model')}.mummyseg")
        offsets = folder / f"{digest(grey.offsets.tolist())}.npy"
        with replacing(offsets) as scratch, scratch.open("wb") as file:
            np.save(file, grey.offsets)
        return cls(project.volume, model_file, offsets, grey.gain, outputs)


def _phases(scan: Scan, model: Model, grey: GreyMap, job: _Job, block: Shape) -> list[list[Block]]:
    whole = Box.of(scan.info.shape)
    shared = job.model.name, grey.gain, block, len(job.outputs.probabilities)

    @functools.cache
    def key_of_slices(start: int, stop: int) -> str:
        """Slices change whole, so a key need only know which slices a block depends on."""
        box = whole.planes(start, stop).clipped(whole.shape)
        slices = [scan.digest_under(level, read) for level, read in model.reads(box, whole.shape).items()]
        return digest(shared, slices, grey.offsets[start:stop].tolist())

    def key_around(box: Box, reach: int) -> str:
        return key_of_slices(max(box.start[0] - reach, 0), box.stop[0] + reach)

    boxes = list(whole.split(block))
    phases = [[Block(str(box), key_around(box, 0), partial(_label, job, box)) for box in boxes]]
    reach = LONGEST_ISLAND + 1 if model.islands else 0
    if model.islands:
        clean = partial(_clean, job.outputs, model.islands)
        phases.append([Block(f"clean {box}", key_around(box, reach), partial(clean, box)) for box in boxes])
    return phases + pyramid_phases(
        whole.shape,
        job.outputs.grey_images,
        job.outputs.segmentation,
        lambda level, box: key_around(box.finer(level), reach + 6 * 2**level),
    )


@functools.lru_cache(maxsize=1)
def _load(model: Path, offsets: Path) -> tuple[Model, Floats]:
    return load_model(model), np.load(offsets, allow_pickle=False)


def _label(job: _Job, box: Box) -> Written:
    (model, offsets), outputs = _load(job.model, job.offsets), job.outputs
    volume = model.view(store.open_levels(job.image), GreyMap(offsets, job.gain), box)
    labels = np.empty(box.shape, model.ids.dtype)
    uncertainty, *shares = np.empty((len(outputs.grey_images), *box.shape), np.uint8)
    for region, probabilities in model.regions(volume, box):
        where = region.inside(box)
        winners, leads = decide(probabilities)
        labels[where] = model.ids.take(winners)
        uncertainty[where] = 255.5 - 255 * leads
        for share, probability in zip(shares, probabilities, strict=False):
            share[where] = 255 * probability + 0.5
    images = [outputs.before_cleanup or outputs.segmentation, *outputs.grey_images]
    written = zip(images, (labels, uncertainty, *shares), strict=True)
    return Written([file for image, values in written for file in store.write_shards(image, 0, box, values)])


def _clean(outputs: Outputs, islands: Islands, box: Box) -> Written:
    assert outputs.before_cleanup
    cleaned = islands.clean(store.open_level(outputs.before_cleanup, 0), box)
    return Written(store.write_shards(outputs.segmentation, 0, box, cleaned))
