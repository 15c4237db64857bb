"""Results as text for a person."""

import shlex
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table

from ..core.geometry import Box, describe_shape

_MOST_LISTED = 10


def print_result(command: str, result: Any) -> None:
    match command:
        case "ingest":
            print(f"Scan: {result.ingest.output}")
        case "tune":
            chosen = result.chosen
            print(f"Of {result.trials} trials, chose number {chosen.number}: held-out mean IoU {chosen.mean_iou:.2f}%.")
            if chosen.number == 1:
                print("No trial was clearly better than the first. More trials or more labels may help.")
            print(f"Settings, which `train` and `run` now use: {result.output}")
        case "train":
            _print_training(result)
        case "compare":
            _print_comparison(result)
        case "plan":
            _print_plan(result)
        case "export":
            print("\n".join(f"Written: {file}" for file in result.files))
        case "measure":
            _print_measurements(result)
        case "segment":
            print(f"Labels: {result.output}")
        case "unwrap":
            metal = "no metal" if result.metal is None else f"metal above {_figure(result.metal)}"
            print(f"Air up to {_figure(result.air)}, {metal}, {'a' if result.supports else 'no'} support.")
            print(f"The bandage is about {result.bandage_pixels:.0f} pixels thick.")
            print(f"Result {result.result}: {result.output}")
        case "classical":
            print(f"{result.classes} classes, which part at {'; '.join(map(_figure, result.thresholds))}.")
            if result.thresholded:
                print(f"Thresholded scan: {result.thresholded}")
            print(f"Result {result.result}: {result.output}")
        case "report":
            print(f"Report: {result.output}")
        case "evaluate":
            _print_evaluation(result)
        case "suggest":
            rows = ([each.number, each.z, f"{each.uncertainty:.1f}%"] for each in result.slices)
            _print_table(["slice (from 1)", "z (from 0)", "uncertainty"], rows)
        case "status" | "retry":
            _print_status(result)
        case "verify":
            _print_verification(result)
        case "submit":
            _print_submission(result)
        case "run" | "demo":
            if command == "demo":
                _print_evaluation(result.scores)
                print(f"Picture: {result.overlay}")
            elif result.train:
                _print_training(result.train)
            if result.test:
                _print_evaluation(result.test)
            print_result("segment", result.segment)
            print_result("report", result.report)


def _print_training(result: Any) -> None:
    if result.held_out:
        what = "Validation" if result.validation_slices else "Held out in turn"
        _print_scores(what, result.scored_slices, result.held_out)
    else:
        print(f"No held-out score. {result.why_no_score}")
    print(f"Model: {result.output}")
    if result.earlier:
        print(f"The one before is kept. `--model {shlex.quote(str(result.earlier))}` brings it back.")


def _print_comparison(result: Any) -> None:
    print(f"Mean Dice by slice, in {result.folds} folds of whole {'scans' if result.by_scans else 'slices'}:")
    rows = [
        [each.name, *(_figure(preset.dice[each.id]) for preset in result.presets.values())] for each in result.classes
    ]
    rows.append(["all", *(_figure(group.mean) for group in result.statistics.groups.values())])
    _print_table(["class", *result.presets], rows)
    print(f"Welch's ANOVA: p = {_figure(result.statistics.welch.p)}. Neighbouring slices are not independent samples.")
    print(f"Tests, box plots and counts: {result.output / 'comparison.html'}")


def _print_measurements(result: Any) -> None:
    unit = "mm" if result.unit == "mm" else "voxels"
    cubic, square = ("mm³", "mm²") if unit == "mm" else ("voxels", "voxel faces")
    if unit != "mm":
        print("The voxel size is unknown, so sizes are in voxels. For millimetres, give --voxel-size to `run`.")
    titles = ["voxels", f"volume, {cubic}", f"surface, {square}", f"diameter, {unit}", "mean intensity", "box (z,y,x)"]

    def cells(each: Any) -> list[object]:
        box = Box(each.start, each.stop) if each.voxels else "-"
        sizes = each.volume, each.surface, each.equivalent_diameter, each.mean_intensity
        return [f"{each.voxels:,}", *map(_figure, sizes), box]

    _print_table(
        ["class", "id", "objects", *titles],
        ([each.name, each.id, f"{each.objects:,}", *cells(each)] for each in result.classes),
    )
    if result.objects:
        _print_table(
            ["largest objects", "rank", *titles], ([each.name, each.object, *cells(each)] for each in result.objects)
        )
    if implant := result.implant:
        print(f"Bone volume: {_figure(implant.bone_volume)} {cubic}")
        print(f"Bone within {implant.distance:g} {unit} of the implant: {_figure(implant.bone_fraction)}%")
        print(f"Bone-to-implant contact: {_figure(implant.bone_implant_contact)}%")
    print(f"CSV and JSON: {result.output}")


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _print_plan(result: Any) -> None:
    rows = (
        [
            name,
            f"{each.blocks:,} of {describe_shape(each.block)}",
            f"{each.files:,}",
            "-" if each.disk_bytes is None else filesize.decimal(each.disk_bytes),
            "-" if each.worker_memory_bytes is None else f"{each.worker_memory_bytes / 2**30:.1f} GiB",
            "-" if each.seconds is None else timedelta(seconds=round(each.seconds)),
        ]
        for name, each in result.stages.items()
    )
    _print_table(["stage", "blocks", "files", "disk", "memory per worker", f"time on {result.workers} workers"], rows)
    print(f"The project will have {result.files:,} files. Times leave out start-up, queues and clean-up.")
    if result.stages["segment"].worker_memory_bytes is None:
        print("For the rest, run `mummyseg plan` again after `mummyseg train`, without --scan.")


def _print_evaluation(result: Any) -> None:
    what = "On strokes alone, which say nothing about the scan" if result.from_strokes else "Unseen in training"
    _print_scores(what, result.slices, result)
    print("Confusion, in voxels: true classes by row, predicted ids by column")
    rows = ([f"{each.id} {each.name}", *row] for each, row in zip(result.classes, result.confusion, strict=True))
    _print_table(["", *(str(each.id) for each in result.classes)], rows)


def _print_scores(what: str, slices: int, scores: Any) -> None:
    print(f"{what}: {slices} slices. Accuracy {scores.accuracy:.2f}%, mean IoU {scores.mean_iou:.2f}%")
    rows = (
        [
            each.name,
            each.id,
            f"{each.voxels:,}",
            *("-" if value is None else f"{value:.2f}" for value in (each.iou, each.dice)),
        ]
        for each in scores.classes
    )
    _print_table(["class", "id", "voxels", "IoU", "Dice"], rows)


def _print_verification(result: Any) -> None:
    for each in result.damaged[:_MOST_LISTED]:
        print(f"{each.stage}, block {each.block}: {each.cause}")
    for name, shards in result.edited.items():
        print(f"The result {name} holds edits, in {shards} of its shards. They are no damage.")
    if result.damaged:
        first = "" if result.queued else "The project is read-only. Where it is not, `mummyseg verify` and then "
        print(f"{len(result.damaged)} of {result.blocks} blocks are damaged. {first}`mummyseg retry` recomputes them.")
    else:
        print(f"All {result.blocks} recorded blocks are intact.")
        if not result.complete:
            print("The labels are not complete: see `mummyseg status`.")


def _print_submission(result: Any) -> None:
    if result.job:
        print(f"Submitted job {result.job}. Follow it with `mummyseg status {shlex.quote(str(result.logs.parent))}`.")
        print(f"Logs: {result.logs}")
    else:
        print(f"# The driver's job:\n{result.driver_script}\n# Each worker job:\n{result.worker_script}")
        if result.gpu_worker_script:
            print(f"# Each worker job once the scan is decoded:\n{result.gpu_worker_script}")


def _print_status(result: Any) -> None:
    rows = []
    for name, stage in result.stages.items():
        state = (
            "due"
            if name in result.due and (stage.complete or not stage.total)
            else "done"
            if stage.complete
            else "outdated"
            if stage.outdated
            else "unfinished"
            if stage.total
            else "not started"
        )
        rows.append([name, stage.done, stage.total, stage.failed, state])
    _print_table(["stage", "done", "total", "failed", "state"], rows)
    for name, stage in result.stages.items():
        for failure in stage.failures[:_MOST_LISTED]:
            print(f"{name}, block {failure.block} (slices {failure.slices}): {failure.cause}")
        if stage.edited:
            print(f"{name}: the result holds edits, in {stage.edited} of its shards.")
        if stage.published and not stage.complete:
            print(f"{name}: the last result stays in place until a new one is whole.")
    print("The labels are complete." if result.complete else "The labels are not complete.")
    if result.running:
        print("A run is at work on this project.")
    elif result.jobs:
        print(f"Job {result.jobs[0]} is in SLURM's queue.")
    elif not result.complete:
        print("Nothing of yours is at work on this project." + " `mummyseg retry` goes on." * bool(result.due))
    if result.logs:
        print(f"SLURM logs: {result.logs}")


def _print_table(header: list[str], rows: Iterable[list[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(str, row))
    # Never cut a number to fit, and never read a class name as markup.
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)
    print()
