"""What a command asks for: its stages and their options, as plain values that Prefect can keep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mummyseg.devices import DeviceName
from mummyseg.errors import MummysegError
from mummyseg.io.export import SliceFormat
from mummyseg.io.labels.patches import Zero
from mummyseg.io.project import Project
from mummyseg.model.grey import GreyChoice
from mummyseg.training.search import SpaceName

Stage = Literal[
    "ingest",
    "pyramid",
    "tune",
    "train",
    "compare",
    "plan",
    "preview",
    "segment",
    "report",
    "evaluate",
    "test",
    "export",
    "measure",
    "suggest",
    "verify",
]
# A job, or a later `retry`, may start in another folder.
Where = Annotated[Path, AfterValidator(Path.absolute)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given or ())
]


_WITHOUT_LOCK = {"plan", "preview", "evaluate", "export", "measure", "suggest"}

Kind = TypeVar("Kind")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    stages: tuple[Stage, ...] = ("ingest", "pyramid", "train", "segment", "report")
    project: Where
    scan: Where | None = None
    labels: Where | None = None
    validation: Where | None = None
    test: Where | None = None
    classes: Where | None = None
    also: dict[Where, Where] = Field(default_factory=dict)
    presets: Names = ()
    folds: int = Field(default=5, ge=2, le=100)
    out: Where | None = None
    series: str | None = None
    channel: int | None = Field(default=None, ge=1)
    time: int | None = Field(default=None, ge=1)
    nan: float | None = Field(default=None, gt=-1e38, lt=1e38)
    voxel_size: str | None = None
    zero: Zero | None = None
    preset: str | None = None
    config: Where | None = None
    update: Where | None = None
    model: Where | None = None
    grey: GreyChoice = "check"
    block_size: str | None = None
    probabilities: bool | None = None
    region: str | None = None
    space: SpaceName = "wide"
    trials: int | None = Field(default=None, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    samples: int | None = Field(default=None, ge=100)
    count: int = Field(default=5, ge=1)
    level: int | None = Field(default=None, ge=0)
    only: Names = ()
    remove: Names = ()
    slices: SliceFormat | None = None
    masks: bool = False
    soft: bool = False
    bits: Literal[8, 16] | None = None
    min_voxels: int = Field(default=1, ge=1)
    largest: int = Field(default=5, ge=0)
    implant: Names = ()
    bone: Names = ()
    distance: str | None = None
    workers: int | None = Field(default=None, ge=1)
    cluster: str | None = None
    device: DeviceName | None = None

    @classmethod
    def of(cls, **options: Any) -> Self:
        if (cluster := options.get("cluster")) is not None:
            options["cluster"] = str(Path(cluster).absolute() if Path(cluster).is_file() else cluster)
        options["also"] = _as_pairs(options.get("also") or {})
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise MummysegError(
                f"--{str(fault['loc'][0]).replace('_', '-')} is {fault['input']}. {fault['msg']}."
            ) from None

    @property
    def folder(self) -> Project:
        return Project.at(self.project)

    @property
    def writes(self) -> bool:
        return not _WITHOUT_LOCK.issuperset(self.stages)

    def _as(self, kind: type[Kind]) -> Kind:
        """The options that a stage's dataclass has too."""
        return kind(**{name: getattr(self, name) for name in kind.__annotations__})


def _as_pairs(also: Any) -> Any:
    """From the command line's PROJECT=LABELS."""
    if isinstance(also, Mapping):
        return also
    if odd := [each for each in also if "=" not in each]:
        raise MummysegError(f"--also is {odd[0]}. Write an ingested project and its labels as PROJECT=LABELS.")
    return dict(each.split("=", 1) for each in also)
