"""The arguments that several commands share, with their help."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Scan = Annotated[
    Path, Argument(metavar="SCAN", help="A folder of slices or DICOM files, or a volume file, such as TIFF or NIfTI.")
]
Project = Annotated[
    Path, Argument(metavar="PROJECT", help="The folder for the stored scan, the model and the results.")
]
LABELS = Option(help="A label volume, a folder of labelled slices, or a folder of masks for each class.")
Labels = Annotated[Path, LABELS]
Corrections = Annotated[
    list[Path] | None, Option(help="More labelled slices, in any form. They add to earlier ones, and the latest win.")
]
Forget = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Drop an option that the project remembers, such as preset, or a path of corrections."),
]
Validation = Annotated[Path | None, Option(help="Other labels, to score on in place of held-out slices.")]
Test = Annotated[Path | None, Option(help="Other labels, to score the finished result on.")]
Classes = Annotated[Path | None, Option(help="A CSV or YAML table of the classes' ids, names and colours.")]
VoxelSize = Annotated[str | None, Option(help="Such as 24.19um, or 2.78,2.08,2.08mm for z,y,x. By default the file's.")]
Series = Annotated[str | None, Option(help="Which series or data set, if the scan has several.")]
Channel = Annotated[int | None, Option(help="Which channel or colour, from 1.")]
Time = Annotated[int | None, Option(help="Which time point, from 1.")]
Nan = Annotated[float | None, Option(help="The grey for voxels without data. By default it is taken from the scan.")]
Region = Annotated[str | None, Option(help="Only this part: z,y,x such as 100:164,0:512,0:512.")]
Zero = Annotated[
    Literal["background", "unlabelled"] | None,
    Option(case_sensitive=False, help="What 0 means on labelled slices."),
]
Preset = Annotated[str | None, Option(help="default, fast, best, unet, or a paper's, such as dog-forest.")]
Config = Annotated[Path | None, Option(help="YAML settings that replace the preset's, or ASEMI's JSON.")]
Update = Annotated[Path | None, Option(help="A model from other specimens, to build on.")]
Also = Annotated[list[str] | None, Option(metavar="PROJECT=LABELS", help="Another ingested scan, with its labels.")]
Model = Annotated[Path | None, Option(help="A model from another project, or an earlier one from PROJECT/models.")]
Grey = Annotated[
    Literal["check", "same", "match"] | None,
    Option(
        case_sensitive=False,
        help="With another scan's model: refuse other grey values (the default), keep them, or rescale them.",
    ),
]
BlockSize = Annotated[str | None, Option(help="The unit of work, such as 128,256,256. Labels do not depend on it.")]
Probabilities = Annotated[bool | None, Option(help="Also store each class's probability.")]
Workers = Annotated[int | None, Option(help="Processes. By default one per allocated core, if each has 2 GiB.")]
Cluster = Annotated[str | None, Option(help="`slurm`, a profile's YAML file, or the address of a Dask scheduler.")]
Device = Annotated[
    Literal["cpu", "gpu"] | None,
    Option(case_sensitive=False, help="Where to compute. By default cpu, unless the cluster profile has gpus."),
]
Result = Annotated[str | None, Option(help="Which result, such as unwrap. By default segment's, or the only one.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
