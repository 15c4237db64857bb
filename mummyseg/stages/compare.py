"""Cross-validating several presets. Each preset's fold is one job, and a finished one is kept."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from ..core.classes import LabelClass, chosen_classes
from ..core.devices import Device
from ..core.errors import MummysegError
from ..core.files import replacing
from ..core.keys import digest
from ..core.planes import plane_name
from ..core.scores import confusion_matrix
from ..execution.inline import InlineRunner
from ..execution.runner import Runner
from ..io.spreadsheets import write_csv
from ..measurement.significance import Significance, significance
from ..model.grey import GreyChoice, GreyScale
from ..model.model import check_voxel_size
from ..project.folder import Project
from ..project.user_files import writing_outputs
from ..reporting.render import render
from ..settings.presets import Settings
from ..training.coverage import scorable_slices
from ..training.held_out import predictions
from ..training.network import unless_paused
from ..training.patches import ScanReader
from ..training.sampling import assign_folds
from ..training.training_set import TRAINING_VERSION, LabelledScan, TrainingSet, classes_of
from .train import fit


class Count(BaseModel):
    """Of one class on one slice."""

    scan: str
    plane: int
    id: int
    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def dice(self) -> float | None:
        """None where the labels lack the class."""
        return 200 * self.tp / (2 * self.tp + self.fp + self.fn) if self.tp + self.fn else None


class Fold(BaseModel):
    counts: list[Count]
    seconds: float
    """Of training, on one worker, since it last resumed."""


class PresetScores(BaseModel):
    dice: dict[int, float | None]
    """By class id: the mean over the slices that show it."""
    training_seconds: float
    """Of one fold."""


class Comparison(BaseModel):
    output: Path
    folds: int
    by_scans: bool
    classes: list[LabelClass]
    presets: dict[str, PresetScores]
    statistics: Significance
    """Of the Dice scores of each slice and class."""


def compare(
    project: Project,
    runner: Runner,
    scans: Sequence[LabelledScan],
    presets: Mapping[str, Settings],
    folds: int,
    grey: GreyChoice = "check",
    only: Sequence[str] = (),
    out: Path | None = None,
) -> Comparison:
    out, splits = out or project.comparison, list(_splits(scans, folds, grey))
    named = {
        each.id: each
        for settings in list(presets.values())[::-1]
        for each in classes_of(TrainingSet(tuple(scans)), settings)
    }
    legend, first = [named[label] for label in sorted(named)], scans[0].scan
    for other in (each.scan for each in scans[1:]):  # Or a fold would only say so after its training.
        check_voxel_size(first.info.voxel_size_um, other.info.voxel_size_um)
        GreyScale.of(first.greys, None).map_for(other.greys, grey)
    classes = chosen_classes(legend, only) if only else tuple(each for each in legend if each.id)
    with writing_outputs(project, [out]) as scratch:
        jobs = {
            (name, number): partial(_fold, project.compared_folds, *split, settings, runner.device)
            for name, settings in presets.items()
            for number, split in enumerate(splits, 1)
        }
        results = _finished(runner, jobs)
        counts = {
            name: [each for key, fold in results.items() if key[0] == name for each in fold.counts] for name in presets
        }
        if not _dice(next(iter(counts.values())), classes):
            raise ArgumentError("No labelled slice shows those classes. Name others in --only.")
        comparison = Comparison(
            output=out,
            folds=len(splits),
            by_scans=len(scans) > 1,
            classes=list(classes),
            presets={
                name: PresetScores(
                    dice={
                        each.id: float(np.mean(own)) if (own := _dice(counts[name], [each])) else None
                        for each in classes
                    },
                    training_seconds=float(np.mean([fold.seconds for key, fold in results.items() if key[0] == name])),
                )
                for name in presets
            },
            statistics=significance({name: np.array(_dice(each, classes)) for name, each in counts.items()}),
        )
        _save(scratch / out.name, comparison, results, {each.id: each.name for each in legend})
    return comparison


def _finished(runner: Runner, jobs: Mapping[tuple[str, int], Callable[[], Fold]]) -> dict[tuple[str, int], Fold]:
    done: dict[tuple[str, int], Fold] = {}
    while due := [key for key in jobs if key not in done]:
        folds = runner.gather("compare", [partial(unless_paused, jobs[key]) for key in due])
        done |= {key: fold for key, fold in zip(due, folds, strict=True) if fold}
    return {key: done[key] for key in jobs}


def _dice(counts: Sequence[Count], classes: Sequence[LabelClass]) -> list[float]:
    ids = {each.id for each in classes}
    return [each.dice for each in counts if each.id in ids and each.dice is not None]


def _splits(scans: Sequence[LabelledScan], count: int, grey: GreyChoice) -> Iterator[tuple[TrainingSet, list[LabelledScan]]]:
    """What each fold learns from, and is tested on: whole scans if there are several, or else whole slices."""
    scored = [replace(each, labels=each.labels.on(scorable_slices(each.labels))) for each in scans]
    if len(scans) > 1:
        for fold in range(count := min(count, len(scans))):
            learnt = tuple(each for index, each in enumerate(scans) if index % count != fold)
            yield TrainingSet(learnt, grey=grey), scored[fold::count]
        return
    (own,), labels = scans, scans[0].labels
    if not (folds := assign_folds(list(scored[0].labels.slices), count)):
        raise InputError(f"{labels.path} has one wholly labelled slice, and folds hold whole slices. Label more.")
    for fold in sorted(set(folds.values())):
        held = {plane for plane in folds if folds[plane] == fold}
        rest = labels.on(labels.slices.keys() - held)
        if len(rest.ids) < 2:
            raise InputError(
                f"Without slice {plane_name(min(held))}, {labels.path} has one class. Label more slices."
            )
        yield TrainingSet((replace(own, labels=rest),)), [replace(own, labels=labels.on(held))]


def _fold(folder: Path, data: TrainingSet, tested: list[LabelledScan], settings: Settings, device: Device) -> Fold:
    key = digest(
        settings.model_dump(mode="json"),
        TRAINING_VERSION,
        data.grey,
        *([(each.digest, each.scan.digest) for each in part] for part in (data.scans, tested)),
    )
    if (record := folder / f"{key}.json").exists():
        return Fold.model_validate_json(record.read_bytes())
    # Folds within a fold would take five times as long, for little more than a finer calibration of volumes.
    if not settings.second_pass and "auto" not in (settings.smoothing, settings.islands, settings.holes):
        settings = settings.model_copy(update={"folds": 0})
    started = time.monotonic()
    model = fit(InlineRunner(device), data, settings, folder / key).model
    seconds, counts = time.monotonic() - started, []
    for each in tested:
        scan, labels = each.scan, each.labels
        model.check_voxel_size(scan.info.voxel_size_um)
        source = ScanReader(scan.project.volume, model.grey.map_for(scan.greys, data.grey), device)
        # A class that training never saw still counts, as missed.
        ids, confusions = sorted({*model.ids.tolist(), *labels.ids}), dict[int, np.ndarray]()
        for patch in labels.patches:
            true, predicted = (
                patch.classes(labels.ids),
                model.ids[predictions(source, [model], patch)[0]].reshape(patch.box.shape),
            )
            pairs = np.searchsorted(ids, labels.ids)[true[true >= 0]], np.searchsorted(ids, predicted[true >= 0])
            confusions[patch.plane] = confusion_matrix(*pairs, len(ids)) + confusions.get(patch.plane, 0)
        for plane, confusion in confusions.items():
            for label, tp, given, found in zip(
                ids, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True
            ):
                numbers = {"tp": tp, "fp": found - tp, "fn": given - tp, "tn": confusion.sum() - given - found + tp}
                counts.append(Count(scan=scan.project.root.name, plane=plane, id=label, **numbers))
    with replacing(record) as scratch:
        scratch.write_text((fold := Fold(counts=counts, seconds=seconds)).model_dump_json(), encoding="utf-8")
    shutil.rmtree(folder / key)
    return fold


def _save(folder: Path, comparison: Comparison, results: Mapping[tuple[str, int], Fold], names: dict[int, str]) -> None:
    folder.mkdir()
    rows = (
        (
            *key,
            each.scan,
            plane_name(each.plane),
            each.id,
            names[each.id],
            each.tp,
            each.fp,
            each.fn,
            each.tn,
            each.dice and round(each.dice, 4),
        )
        for key, fold in results.items()
        for each in fold.counts
    )
    write_csv(
        folder / "counts.csv", ("preset", "fold", "scan", "slice", "id", "name", "TP", "FP", "FN", "TN", "dice"), rows
    )
    (folder / "comparison.json").write_text(comparison.model_dump_json(indent=1), encoding="utf-8")
    (folder / "comparison.html").write_text(render("comparison.html", **dict(comparison)), encoding="utf-8")
