"""Every command as a Python function. Each raises `MummysegError` for a fault that the user can mend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import BaseModel

from mummyseg.core.devices import DeviceName
from mummyseg.core.errors import MummysegError
from mummyseg.driver.resumption import unfinished
from mummyseg.driver.running import execute
from mummyseg.io.export import SliceFormat
from mummyseg.io.measurements import Measurements
from mummyseg.model.file import load_model as load_model
from mummyseg.model.grey import GreyChoice
from mummyseg.project import status as status_stage
from mummyseg.project.folder import Project
from mummyseg.project.result import ClassicalResult, StageResult, UnwrapResult
from mummyseg.project.tuning_log import TuneResult
from mummyseg.stages.compare import Comparison
from mummyseg.stages.evaluate import Evaluation
from mummyseg.stages.export import ExportResult
from mummyseg.stages.plan import Estimate
from mummyseg.stages.report import ReportResult
from mummyseg.stages.suggest import Suggestions
from mummyseg.stages.train import TrainResult
from mummyseg.stages.verify import Verification
from mummyseg.training.labels import Zero
from mummyseg.training.search import SpaceName
from mummyseg.unsupervised.classical.thresholds import Thresholding

from .request import Request

if TYPE_CHECKING:
    from mummyseg.stages.submit import Submission

Where = str | Path
Also = Mapping[Where, Where]
"""Other scans' projects, with their labels."""
Names = str | int | Sequence[str | int]
"""Of classes, or their ids."""
Forget = Where | Sequence[Where] | None
"""Names of options that the project remembers, or paths of its corrections or of its other scans' projects."""


class IngestResult(BaseModel):
    ingest: StageResult
    pyramid: StageResult


class RunResult(IngestResult):
    train: TrainResult | None = None
    segment: StageResult
    report: ReportResult
    test: Evaluation | None = None


class DemoResult(RunResult):
    scores: Evaluation
    overlay: Path


def run(
    scan: Where,
    project: Where,
    labels: Where | None = None,
    *,
    model: Where | None = None,
    voxel_size: str | None = None,
    series: str | int | None = None,
    channel: int | None = None,
    time: int | None = None,
    nan: float | None = None,
    zero: Zero | None = None,
    classes: Where | None = None,
    corrections: Where | Sequence[Where] | None = None,
    validation: Where | None = None,
    test: Where | None = None,
    preset: str | None = None,
    config: Where | None = None,
    update: Where | None = None,
    also: Also | None = None,
    grey: GreyChoice | None = None,
    block_size: str | None = None,
    probabilities: bool | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> RunResult:
    """Ingest, train, segment and report, redoing only what is missing or changed. `model` replaces training.

    Options that are left out are those that the project was last given, less those in `forget`.
    """
    return RunResult(**execute(_whole_run(**locals()), always_as_flow=True))


def submit(
    scan: Where,
    project: Where,
    labels: Where | None = None,
    *,
    cluster: Where = "slurm",
    dry_run: bool = False,
    **options: Any,
) -> "Submission":
    """Check the inputs now, and send `run`, with any of its options, to SLURM."""
    from mummyseg.stages import submit as submission

    return submission.submit(_whole_run(scan=scan, project=project, labels=labels, cluster=cluster, **options), dry_run)


def _whole_run(**options: Any) -> Request:
    if options["labels"] and options.get("model"):
        raise InputError("Give either --labels to train a model, or --model to use one.")
    stages = ["ingest", "pyramid", "train", "segment", "report"]
    return Request.of(stages=stages + ["test"] * bool(options.get("test")), **options)


def verify(project: Where, *, workers: int | None = None, cluster: Where | None = None) -> Verification:
    """Find deleted, truncated and altered files, and queue their blocks for `retry`."""
    return cast(Verification, execute(Request.of(stages=["verify"], **locals()))["verify"])


def retry(
    project: Where, *, workers: int | None = None, cluster: Where | None = None, device: DeviceName | None = None
) -> status_stage.LiveStatus:
    """Recompute failed and missing blocks, with the options that their stages last had, and on the last cluster."""
    for request in unfinished(Project.at(project), workers, cluster, device):
        execute(request, always_as_flow=True)
    return status(project)


def demo(
    project: Where = "mummyseg-demo", *, workers: int | None = None, device: DeviceName | None = None
) -> DemoResult:
    """Generate a mummy, segment it from a few slices, and score the others."""
    from mummyseg.stages.demo import (
        VOXEL_SIZE_UM,  # SciPy is slow to import.
        write_demo_input,  # SciPy is slow to import.
        write_overlay,  # SciPy is slow to import.
    )

    Request.of(project=project, stages=["pyramid"], device=device).check_device()
    files = write_demo_input(Project.at(project))
    result = run(
        files.scan,
        project,
        files.labels,
        voxel_size=f"{VOXEL_SIZE_UM}um",
        config=files.settings,
        workers=workers,
        device=device,
    )
    scores = evaluate(project, files.truth, workers=workers)
    return DemoResult(**dict(result), scores=scores, overlay=write_overlay(Project.at(project)))


def ingest(
    scan: Where,
    project: Where,
    *,
    voxel_size: str | None = None,
    series: str | int | None = None,
    channel: int | None = None,
    time: int | None = None,
    nan: float | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> IngestResult:
    """Store the scan as OME-Zarr, with its pyramid."""
    return IngestResult(**execute(Request.of(stages=["ingest", "pyramid"], **locals())))


def tune(
    project: Where,
    labels: Where | None = None,
    *,
    space: SpaceName = "wide",
    trials: int | None = None,
    minutes: float | None = None,
    samples: int | None = None,
    zero: Zero | None = None,
    classes: Where | None = None,
    corrections: Where | Sequence[Where] | None = None,
    validation: Where | None = None,
    preset: str | None = None,
    config: Where | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
) -> TuneResult:
    """Search for settings, which `train` then uses unless it is given others."""
    return cast(TuneResult, execute(Request.of(stages=["tune"], **locals()))["tune"])


def train(
    project: Where,
    labels: Where | None = None,
    *,
    zero: Zero | None = None,
    classes: Where | None = None,
    corrections: Where | Sequence[Where] | None = None,
    validation: Where | None = None,
    preset: str | None = None,
    config: Where | None = None,
    update: Where | None = None,
    also: Also | None = None,
    grey: GreyChoice | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> TrainResult:
    """Train the project's model. With `update`, it also learns what that model had learnt."""
    return cast(TrainResult, execute(Request.of(stages=["train"], **locals()))["train"])


def compare(
    project: Where,
    labels: Where | None = None,
    presets: str | Sequence[Where] = (),
    *,
    folds: int = 5,
    also: Also | None = None,
    grey: GreyChoice | None = None,
    zero: Zero | None = None,
    classes: Where | None = None,
    only: Names = (),
    out: Where | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> Comparison:
    """Cross-validate presets or settings files, and test whether they differ. The project's model stays."""
    presets = presets if isinstance(presets, str) else [str(each) for each in presets]
    return cast(Comparison, execute(Request.of(stages=["compare"], **locals()))["compare"])


def plan(
    project: Where,
    *,
    scan: Where | None = None,
    series: str | int | None = None,
    channel: int | None = None,
    time: int | None = None,
    nan: float | None = None,
    model: Where | None = None,
    grey: GreyChoice | None = None,
    block_size: str | None = None,
    probabilities: bool | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> Estimate:
    """Estimate what `segment` would take with the same options, or with `scan`, a project that is yet to be made."""
    return cast(Estimate, execute(Request.of(stages=["plan"], **locals()))["plan"])


def segment(
    project: Where,
    *,
    region: str | None = None,
    model: Where | None = None,
    grey: GreyChoice | None = None,
    block_size: str | None = None,
    probabilities: bool | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
    device: DeviceName | None = None,
) -> StageResult:
    """Label every voxel, with the project's model or another. A `region` goes to a preview folder instead."""
    (result,) = execute(Request.of(stages=["segment" if region is None else "preview"], **locals())).values()
    return cast(StageResult, result)


def unwrap(
    project: Where,
    *,
    seeds: Where | None = None,
    veto: Where | None = None,
    air: float | None = None,
    metal: float | None = None,
    tracking: bool = True,
    result: str | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
) -> UnwrapResult:
    """Without labels, split a wrapped mummy's CT into exterior, support, metal, bandage, hollow and body."""
    return cast(UnwrapResult, execute(Request.of(stages=["unwrap"], **locals()))["unwrap"])


def classical(
    project: Where,
    method: str,
    *,
    classes: int | None = None,
    domain: str = "spatial",
    wavelet: str | None = None,
    levels: int | None = None,
    tile: int | None = None,
    dimensions: int = 3,
    thresholds: str | float | Sequence[float] | None = None,
    thresholding: Thresholding | None = None,
    local_borders: bool = False,
    result: str | None = None,
    workers: int | None = None,
    cluster: Where | None = None,
) -> ClassicalResult:
    """Without labels, find classes of grey: by `threshold`, `kmeans`, `mrf` or `hmm`."""
    options = locals() | {"classes": None, "class_count": classes}
    return cast(ClassicalResult, execute(Request.of(stages=["classical"], **options))["classical"])


def evaluate(
    project: Where,
    labels: Where,
    *,
    result: str | None = None,
    zero: Zero | None = None,
    classes: Where | None = None,
    forget: Forget = (),
    workers: int | None = None,
    cluster: Where | None = None,
) -> Evaluation:
    """Score the result against labelled slices."""
    return cast(Evaluation, execute(Request.of(stages=["evaluate"], **locals()))["evaluate"])


def export(
    project: Where,
    out: Where,
    *,
    result: str | None = None,
    region: str | None = None,
    level: int | None = None,
    only: Names = (),
    remove: Names = (),
    slices: SliceFormat | None = None,
    masks: bool = False,
    soft: bool = False,
    bits: int | None = None,
    every: int = 1,
    workers: int | None = None,
    cluster: Where | None = None,
) -> ExportResult:
    """Write the labels in the format of `out`'s suffix, or as a folder of slices. With `remove`, write the scan."""
    return cast(ExportResult, execute(Request.of(stages=["export"], **locals()))["export"])


def measure(
    project: Where,
    *,
    result: str | None = None,
    out: Where | None = None,
    region: str | None = None,
    min_voxels: int = 1,
    largest: int = 5,
    implant: Names = (),
    bone: Names = (),
    distance: str | None = None,
    workers: int | None = None,
    cluster: Where | None = None,
) -> Measurements:
    """Measure each class and each connected object, and the bone around an implant."""
    return cast(Measurements, execute(Request.of(stages=["measure"], **locals()))["measure"])


def report(project: Where, *, result: str | None = None) -> ReportResult:
    """Write report.html."""
    return cast(ReportResult, execute(Request.of(stages=["report"], **locals()))["report"])


def suggest(project: Where, *, count: int = 5, workers: int | None = None) -> Suggestions:
    """Name the slices most worth labelling next."""
    return cast(Suggestions, execute(Request.of(stages=["suggest"], **locals()))["suggest"])


def status(project: Where) -> status_stage.LiveStatus:
    """Say how far each stage has come."""
    return status_stage.live_status(Project.at(project))


def ui(port: int = 4200) -> None:
    """Serve the Prefect UI on loopback, and carry out the runs started there, until interrupted."""
    from .ui import serve_ui

    serve_ui(port)
