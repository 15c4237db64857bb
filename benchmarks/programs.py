"""Open every export in real programs, and fail if one sees a wrong size, place, handedness, name or colour.

It needs the extras `test`, `viewer` and `programs`, and Debian's blender, python3-numpy, imagej, default-jdk-headless
and xvfb. With --scratch, the pictures that Blender and napari render are kept there.
"""

import shutil
import sys
from importlib import import_module

from harness import HERE, arguments, header, row

from mummyseg.execution.local import Local
from mummyseg.execution.runner import Runner

PROGRAMS = ("ImageJ", "ITK", "VTK", "MeshLab", "Blender", "napari")


def main() -> None:
    options = arguments(__doc__, False, programs=PROGRAMS)
    sys.path.append(str(HERE.parent / "tests"))
    from other_programs.specimen import SCANS, exports_of

    programs = {name: import_module(f"other_programs.in_{name.lower()}") for name in options.programs}
    if missing := [name for name, program in programs.items() if not program.version()]:
        sys.exit(f"Not installed: {', '.join(missing)}. See --help, or name the others in --programs.")
    faults, exports = [], []
    with Runner(Local(1)) as runner:
        for scan in SCANS:
            shutil.rmtree(folder := options.scratch / f"programs-{scan}", ignore_errors=True)
            exports += exports_of(runner, folder, scan).values()
        header("Program", "Version", "Exports opened", "Faults")
        for name, program in programs.items():
            sights = list(program.look(exports))
            faults += (own := [f"{name}: {fault}" for sight in sights for fault in sight.faults()])
            row(name, program.version(), len(sights), len(own))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
