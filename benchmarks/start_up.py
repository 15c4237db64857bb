"""Time the short commands as whole processes, the second time that they are used."""

import shutil

from harness import arguments, header, measure, mummyseg, row, trained


def main() -> None:
    options = arguments(__doc__)
    project, _ = trained(options.data / "mummy", "default", options.scratch)
    mummyseg("segment", project)
    shutil.rmtree(project / "volume.ome.zarr/labels")
    header("Command", "Seconds")
    row("`segment` on mummy", f"{mummyseg('segment', project).seconds:.1f}")
    row("`status`", f"{mummyseg('status', project).seconds:.2f}")
    row("`--help`", f"{measure('-m', 'mummyseg', '--help').seconds:.2f}")
    shutil.rmtree(options.scratch / "demo-project", ignore_errors=True)
    row("`demo`", f"{mummyseg('demo', options.scratch / 'demo-project').seconds:.0f}")


if __name__ == "__main__":
    main()
