"""The command line. Each command hands its arguments to the Python function of the same name."""

import io
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import mummyseg
from mummyseg.flows.arguments import (
    LABELS,
    Also,
    BlockSize,
    Channel,
    Classes,
    Cluster,
    Config,
    Corrections,
    Device,
    Forget,
    Grey,
    Json,
    Labels,
    Model,
    Nan,
    Preset,
    Probabilities,
    Project,
    Region,
    Result,
    Scan,
    Series,
    Test,
    Time,
    Update,
    Validation,
    VoxelSize,
    Workers,
    Zero,
)

from .console import as_command

app = typer.Typer(
    help="Segment huge CT volumes from a few labelled slices.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(
    project: Project = Path("mummyseg-demo"), workers: Workers = None, device: Device = None, json: Json = False
) -> None:
    """Generate a mummy, segment it from a few slices, and score the others."""
    _call("demo", locals())


@app.command()
def run(
    scan: Scan,
    project: Project,
    labels: Annotated[Path | None, LABELS] = None,
    model: Model = None,
    voxel_size: VoxelSize = None,
    series: Series = None,
    channel: Channel = None,
    time: Time = None,
    nan: Nan = None,
    zero: Zero = None,
    classes: Classes = None,
    corrections: Corrections = None,
    validation: Validation = None,
    test: Test = None,
    preset: Preset = None,
    config: Config = None,
    update: Update = None,
    also: Also = None,
    grey: Grey = None,
    block_size: BlockSize = None,
    probabilities: Probabilities = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Ingest, train, segment and report. Run it again to resume."""
    _call("run", locals())


@app.command()
def submit(
    scan: Scan,
    project: Project,
    labels: Annotated[Path | None, LABELS] = None,
    cluster: Annotated[str, Option(help="`slurm`, or a profile's YAML file.")] = "slurm",
    dry_run: Annotated[bool, Option("--dry-run", help="Print the job scripts, and send nothing.")] = False,
    model: Model = None,
    voxel_size: VoxelSize = None,
    series: Series = None,
    channel: Channel = None,
    time: Time = None,
    nan: Nan = None,
    zero: Zero = None,
    classes: Classes = None,
    corrections: Corrections = None,
    validation: Validation = None,
    test: Test = None,
    preset: Preset = None,
    config: Config = None,
    update: Update = None,
    also: Also = None,
    grey: Grey = None,
    block_size: BlockSize = None,
    probabilities: Probabilities = None,
    forget: Forget = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Check the inputs now, and send run to SLURM, so that you can log out."""
    _call("submit", locals())


@app.command()
def ingest(
    scan: Scan,
    project: Project,
    voxel_size: VoxelSize = None,
    series: Series = None,
    channel: Channel = None,
    time: Time = None,
    nan: Nan = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Store the scan as OME-Zarr, with its pyramid."""
    _call("ingest", locals())


@app.command()
def tune(
    project: Project,
    labels: Annotated[Path | None, LABELS] = None,
    space: Annotated[Literal["wide", "paper", "paper-network"], Option(help="What to search.")] = "wide",
    trials: Annotated[int | None, Option(help="Stop at this many, counting earlier runs. By default 200.")] = None,
    minutes: Annotated[float | None, Option(help="Start no trial after this long.")] = None,
    samples: Annotated[int | None, Option(help="Voxels per class. By default 16,000.")] = None,
    zero: Zero = None,
    classes: Classes = None,
    corrections: Corrections = None,
    validation: Validation = None,
    preset: Preset = None,
    config: Config = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Search for settings, which train then uses. Run it again to resume."""
    _call("tune", locals())


@app.command()
def train(
    project: Project,
    labels: Annotated[Path | None, LABELS] = None,
    zero: Zero = None,
    classes: Classes = None,
    corrections: Corrections = None,
    validation: Validation = None,
    preset: Preset = None,
    config: Config = None,
    update: Update = None,
    also: Also = None,
    grey: Grey = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Train the project's model, and score it on held-out slices."""
    _call("train", locals())


@app.command()
def compare(
    project: Project,
    presets: Annotated[list[str], Option(help="Presets or settings files, such as default,small-unet,mine.yaml.")],
    labels: Annotated[Path | None, LABELS] = None,
    folds: Annotated[int, Option(help="Of whole slices, or with --also, of whole scans.")] = 5,
    also: Also = None,
    grey: Grey = None,
    zero: Zero = None,
    classes: Classes = None,
    only: Annotated[list[str] | None, Option(help="Score these classes alone. By default, all but 0.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the results; by default PROJECT/comparison.")] = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Cross-validate several presets, and test whether they differ. Run it again to resume."""
    _call("compare", locals())


@app.command()
def plan(
    project: Project,
    scan: Annotated[Path | None, Option(help="Plan for this scan before it is ingested.")] = None,
    series: Series = None,
    channel: Channel = None,
    time: Time = None,
    nan: Nan = None,
    model: Model = None,
    grey: Grey = None,
    block_size: BlockSize = None,
    probabilities: Probabilities = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Estimate blocks, files, disk, memory and time, and refuse what cannot fit."""
    if refusals := _call("plan", locals()).refusals:
        raise mummyseg.MummysegError(" ".join(refusals))


@app.command()
def segment(
    project: Project,
    region: Annotated[str | None, Option(help="Preview only this part: z,y,x such as 100:164,0:512,0:512.")] = None,
    model: Model = None,
    grey: Grey = None,
    block_size: BlockSize = None,
    probabilities: Probabilities = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Label every voxel. Run it again to resume."""
    _call("segment", locals())


@app.command()
def unwrap(
    project: Project,
    seeds: Annotated[Path | None, Option(help="Marks on the body: a CSV of z,y,x, or scribbles.")] = None,
    veto: Annotated[Path | None, Option(help="Marks on what is not body, in the same forms.")] = None,
    air: Annotated[float | None, Option(help="The grey up to which all is air. By default from the histogram.")] = None,
    metal: Annotated[float | None, Option(help="The grey above which all is metal. By default from the scan.")] = None,
    tracking: Annotated[bool, Option(help="Drop pieces that cannot be followed from a seed.")] = True,
    result: Annotated[str | None, Option(help="The result's name. By default unwrap.")] = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Without labels, split a wrapped mummy's CT into exterior, support, metal, bandage, hollow and body."""
    _call("unwrap", locals())


@app.command()
def classical(
    project: Project,
    method: Annotated[str, Option(help="threshold, kmeans, mrf or hmm.")],
    classes: Annotated[int | None, Option(help="How many. By default BIC picks 2 to 8.")] = None,
    domain: Annotated[str, Option(help="spatial, wavelet, packet or ridgelet.")] = "spatial",
    wavelet: Annotated[str | None, Option(help="haar (the default), or Daubechies' db2, db3, ...")] = None,
    levels: Annotated[int | None, Option(help="Of the transform. By default 1.")] = None,
    tile: Annotated[int | None, Option(help="The side of a ridgelet's tile, a prime. By default 7.")] = None,
    dimensions: Annotated[int, Option(help="2 takes each slice alone.")] = 3,
    thresholds: Annotated[str | None, Option(help="Such as 300, or -500,300. By default Otsu's.")] = None,
    thresholding: Annotated[str | None, Option(help="hard or soft: also store the thresholded scan.")] = None,
    local_borders: Annotated[
        bool, Option("--local-borders", help="Put each border half way between the greys beside it.")
    ] = False,
    result: Annotated[str | None, Option(help="The result's name. By default such as hmm, or hmm-wavelet.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Without labels, find classes of grey: by thresholds, k-means, a random field or a hidden Markov model."""
    _call("classical", locals())


@app.command()
def evaluate(
    project: Project,
    labels: Labels,
    result: Result = None,
    zero: Zero = None,
    classes: Classes = None,
    forget: Forget = None,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Print accuracy, IoU, Dice and the confusion matrix against labelled slices."""
    _call("evaluate", locals())


@app.command()
def export(
    project: Project,
    out: Annotated[
        Path,
        Argument(metavar="OUT", help="A .tif, .nii.gz, .seg.nrrd, .vgi, .ome.zarr, .stl, .ply or .glb, or a folder."),
    ],
    result: Result = None,
    region: Region = None,
    level: Annotated[int | None, Option(help="Of the pyramid: 0 is full size, and each halves it.")] = None,
    only: Annotated[list[str] | None, Option(help="These classes alone, by name or id.")] = None,
    remove: Annotated[list[str] | None, Option(help="Write the scan, with air in place of these classes.")] = None,
    slices: Annotated[
        Literal["tif", "tiff", "png"] | None, Option(case_sensitive=False, help="Of a folder's images; tif by default.")
    ] = None,
    masks: Annotated[bool, Option("--masks", help="In a folder: a mask for each class.")] = False,
    soft: Annotated[bool, Option("--soft", help="Masks of each class's probability.")] = False,
    bits: Annotated[int | None, Option(help="Of a folder's labels or masks: 8 or 16.")] = None,
    every: Annotated[int, Option(help="In a folder: one slice in this many, to correct and train on.")] = 1,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Write labels, masks or meshes for a viewer, or the scan with classes removed."""
    _call("export", locals())


@app.command()
def measure(
    project: Project,
    result: Result = None,
    out: Annotated[Path | None, Option(help="The folder for CSV and JSON; by default PROJECT/measurements.")] = None,
    region: Region = None,
    min_voxels: Annotated[int, Option(help="List no smaller object.")] = 1,
    largest: Annotated[int, Option(help="Objects of each class to print. The CSV has all.")] = 5,
    implant: Annotated[list[str] | None, Option(help="The implant's class, by name or id.")] = None,
    bone: Annotated[list[str] | None, Option(help="The bone's class.")] = None,
    distance: Annotated[str | None, Option(help="How far from the implant to look, such as 0.5mm.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    json: Json = False,
) -> None:
    """Measure each class and each connected object, and the bone around an implant."""
    _call("measure", locals())


@app.command()
def report(project: Project, result: Result = None, json: Json = False) -> None:
    """Write report.html: pictures, held-out scores and times."""
    _call("report", locals())


@app.command()
def suggest(
    project: Project,
    count: Annotated[int, Option(help="How many.")] = 5,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Name the slices most worth labelling next."""
    _call("suggest", locals())


@app.command()
def status(project: Project, json: Json = False) -> None:
    """Say how far each stage has come."""
    # Not through the Python function, whose module imports every stage.
    from ..project.folder import Project as Folder
    from ..project.status import live_status

    _show("status", live_status(Folder.at(project)), json)


@app.command()
def verify(project: Project, workers: Workers = None, cluster: Cluster = None, json: Json = False) -> None:
    """Find deleted, truncated and altered files, and queue their blocks for retry."""
    if _call("verify", locals()).damaged:
        raise typer.Exit(1)


@app.command()
def retry(
    project: Project, workers: Workers = None, cluster: Cluster = None, device: Device = None, json: Json = False
) -> None:
    """Recompute failed and missing blocks."""
    _call("retry", locals())


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535, help="On loopback.")] = 4200) -> None:
    """Start the Prefect UI, to watch, start and retry runs."""
    mummyseg.ui(port)


def _call(command: str, arguments: dict[str, Any]) -> Any:
    options = {name: value for name, value in arguments.items() if name != "json"}
    result = getattr(mummyseg, command)(**options)
    _show(command, result, arguments["json"])
    return result


def _show(command: str, result: Any, as_json: bool) -> None:
    from .printing import print_result

    if as_json:
        print(result.model_dump_json())
    else:
        print_result(command, result)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Class names may hold what the terminal's encoding does not.
    with as_command():
        app()
