"""A seeded fault campaign: break every command that writes, at random moments, and go on as a user would.

Each step of fault_stories.py is first done undisturbed. A trial does one step again, with one fault after another.
The user makes room, follows the advice of a message, and runs the same command again. After damage, they also run
`verify` and `retry`. The folder must then be as after the undisturbed step, and no intact block that was recorded
as done may have been written again. A full disk is a small tmpfs, and a lost node is one of a real SLURM.
Both need root.

Lost nodes and killed servers are slow, and are made only with `--kinds node` or `--kinds server`. A scratch folder
keeps the undisturbed steps, so give a new one for other `--workers`, or after a change to what a command writes.
"""

import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

import fault_stories
import tifffile
import yaml
from fault_stories import SETTINGS
from fault_trials import DISK, KINDS, NODE, SERVER, SHARD, Rehearsed, Trial, copy_folder, rehearse, users_place
from harness import arguments, header, row

from mummyseg.core.keys import file_digest
from mummyseg.datasets.generate import generate_mummy
from mummyseg.project.folder import Project

_WEIGHTS = {SHARD: 0.5}  # Each costs three more commands.
_MOST_FAULTS = 8


def write_inputs(folder: Path, shape: tuple[int, int, int]) -> list[object]:
    """For the benchmarks under SLURM: the options of `run`, after the scan's path."""
    scan, labels = generate_mummy(shape)
    labels[[z for z in range(shape[0]) if z % (shape[0] // 4) != shape[0] // 8]] = 0
    for name, volume in (("scan", scan), ("labels", labels)):
        tifffile.imwrite(folder / f"{name}.tif", volume, photometric="minisblack")
    (folder / "settings.yaml").write_text(yaml.safe_dump(SETTINGS))
    return ["--labels", folder / "labels.tif", "--config", folder / "settings.yaml", "--block-size", "32"]


def contents(project: Project) -> dict[str, str]:
    """For the benchmarks under SLURM: of the images and the model."""
    files = [project.model, *project.root.glob("*.zarr/**/*")]
    return {file.relative_to(project.root).as_posix(): file_digest(file) for file in files if file.is_file()}


def _kinds_for(rehearsed: Rehearsed, kinds: list[str], rng: random.Random) -> list[str]:
    """A trial with a server or with SLURM has no other fault, so that its costly start is used."""
    if not (possible := [kind for kind in kinds if rehearsed.can_suffer(kind)]):
        return []
    if (first := rng.choices(possible, [_WEIGHTS.get(kind, 1) for kind in possible])[0]) in (NODE, SERVER):
        return [first] * (2 if first == NODE else 1)
    cheap = [kind for kind in possible if kind not in (NODE, SERVER)]
    return [first, *rng.choices(cheap, [_WEIGHTS.get(kind, 1) for kind in cheap], k=rng.randrange(2, _MOST_FAULTS))]


def main() -> None:
    options = arguments(
        __doc__,
        needs_data=False,
        faults=1000,
        seed=0,
        workers=2,
        minutes=float("inf"),
        kinds=tuple(kind.split()[1] for kind in KINDS if kind not in (NODE, SERVER)),
        stories=tuple(fault_stories.STORIES),
        commands=("all",),
    )
    made, failures, deadline = Counter(), 0, time.monotonic() + 60 * options.minutes
    with users_place(options.scratch) as place:
        place.workers = options.workers
        kinds = [kind for kind in KINDS if kind.split()[1] in options.kinds and (kind != DISK or place.disk)]
        steps = [each for story in options.stories for each in rehearse(place, story)]
        steps = [each for each in steps if {"all", each.command} & set(options.commands)]
        steps = [each for each in steps if any(map(each.can_suffer, kinds))]
        seed = options.seed
        while steps and made.total() < options.faults and time.monotonic() < deadline:
            rehearsed, rng = steps[seed % len(steps)], random.Random(seed)
            trial, started, cpu = Trial(place, rehearsed, rng), time.monotonic(), _cpu_seconds()
            try:
                trial.run(_kinds_for(rehearsed, kinds, rng))
            except AssertionError as error:
                failures += 1
                copy_folder(place.folder, place.scratch / f"failed-{seed}")
                print(f"FAILED seed {seed}: {error}", *trial.diary, sep="\n    ")
            else:
                made.update((rehearsed.command, kind) for kind in trial.struck)
            times = f"{time.monotonic() - started:.1f} s, {_cpu_seconds() - cpu:.1f} of CPU"
            print(f"seed {seed}: {rehearsed}: {', '.join(trial.struck) or 'missed'} ({times})", flush=True)
            seed += 1
    header("Command", *kinds, "All")
    for command in dict.fromkeys(each.command for each in steps):
        row(command, *(counts := [made[command, kind] for kind in kinds]), sum(counts))
    row("All", *(sum(count for (_, each), count in made.items() if each == kind) for kind in kinds), made.total())
    sys.exit(f"{failures} trials ended badly." if failures else 0)


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


if __name__ == "__main__":
    main()
