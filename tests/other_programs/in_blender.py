"""Blender, which runs blender_probe.py. BLENDER may name another one than that on the path."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from .sights import Sight, Solid, label_of, shows_hue, srgb
from .specimen import CLASSES, Exports

_BLENDER = os.environ.get("BLENDER", "blender")
_MM_PER_UNIT = {"glb": 1000, "stl": 1, "ply": 1}


def version() -> str | None:
    return shutil.which(_BLENDER) and subprocess.check_output([_BLENDER, "--version"], text=True).split()[1]


def look(all_exports: Sequence[Exports]) -> Iterator[Sight]:
    jobs = [(exports, kind, exports.get(f"a.{kind}")) for exports in all_exports for kind in _MM_PER_UNIT]
    start = [_BLENDER, "--background", "--factory-startup", "--python-exit-code", "1", "--python"]
    files = [file for *_, written in jobs for file in written.files]
    probe = Path(__file__).with_name("blender_probe.py")
    ended = subprocess.run([*start, probe, "--", *files], capture_output=True, text=True, check=False)
    assert not ended.returncode, ended.stdout[-2000:] + ended.stderr
    for exports, kind, written in jobs:
        objects = [each for file in written.files for each in json.loads(Path(f"{file}.json").read_text())]
        found = {label_of(each["name"]): each for each in objects}
        solids = {
            label: Solid.of_mesh(_MM_PER_UNIT[kind] * np.array(each["vertices"]), each["faces"])
            for label, each in found.items()
        }
        colours = {label: srgb(each["colour"]) for label, each in found.items()} if kind != "stl" else None
        facts = {"each object is one piece of joined faces": all(each["is_manifold"] for each in objects)}
        if kind == "glb":
            picture = np.asarray(Image.open(f"{written.path}.png"))
            facts |= {f"the rendering shows {name}": shows_hue(picture, colour) for name, colour in CLASSES.values()}
            facts["materials have their classes' names"] = all(each["material"] == each["name"] for each in objects)
        yield Sight(exports, written, solids, colours=colours, facts=facts)
