"""What a command asks for: its stages and their options, as plain values that Prefect can keep."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, ValidationError

from mummyseg.core.devices import DeviceName
from mummyseg.core.errors import MummysegError
from mummyseg.core.files import is_writable
from mummyseg.io.export import SliceFormat
from mummyseg.model.grey import GreyChoice
from mummyseg.project.folder import Project
from mummyseg.training.labels import Zero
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
    "unwrap",
    "classical",
]


def absolute(path: Path) -> Path:
    """A job, or a later command, may start in another folder. A link keeps its name, which may tell its format."""
    return path.parent.resolve() / path.name if ".." in path.parts and path.name != ".." else path.absolute()


def _one_or_more(given: Any) -> Any:
    return [given] if isinstance(given, str | int | os.PathLike) else given or ()


Where = Annotated[Path, AfterValidator(absolute)]
Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]
_ANY_CASE = BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given)
_LISTED = BeforeValidator(
    lambda given: given.split(",") if isinstance(given, str) else [] if given is None else np.ravel(given).tolist()
)

_MOST_GREY_CLASSES = 32
_WITHOUT_LOCK = {"plan", "preview", "evaluate", "export", "measure", "suggest"}

Kind = TypeVar("Kind")


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    stages: tuple[Stage, ...] = ("ingest", "pyramid", "train", "segment", "report")
    project: Where
    scan: Where | None = None
    labels: Where | None = None
    corrections: Annotated[tuple[Where, ...], BeforeValidator(_one_or_more)] = ()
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
    grey: GreyChoice | None = None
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
    every: int = Field(default=1, ge=1)
    result: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,59}$"), _ANY_CASE] | None = None
    seeds: Where | None = None
    veto: Where | None = None
    air: FiniteFloat | None = None
    metal: FiniteFloat | None = None
    tracking: bool = True
    method: Annotated[str, _ANY_CASE] | None = None
    class_count: int | None = Field(default=None, ge=2, le=_MOST_GREY_CLASSES)
    domain: Annotated[str, _ANY_CASE] = "spatial"
    wavelet: Annotated[str, _ANY_CASE] | None = None
    levels: int | None = Field(default=None, ge=1, le=16)
    tile: int | None = None
    dimensions: int = Field(default=3, ge=2, le=3)
    thresholds: Annotated[tuple[FiniteFloat, ...], _LISTED] = Field(default=(), max_length=_MOST_GREY_CLASSES - 1)
    thresholding: Annotated[Literal["hard", "soft"], _ANY_CASE] | None = None
    local_borders: bool = False
    workers: int | None = Field(default=None, ge=1)
    cluster: str | None = None
    device: DeviceName | None = None
    recall: bool = Field(default=True, description="Take what is left out from the project's earlier commands.")
    forget: Names = Field(default=(), description="But not these options, or these paths of corrections.")

    @classmethod
    def of(cls, **options: Any) -> Self:
        if (cluster := options.get("cluster")) is not None:
            options["cluster"] = str(Path(cluster).absolute() if Path(cluster).is_file() else cluster)
        options["also"] = _as_pairs(options.get("also") or {})
        options["forget"] = [str(each) for each in _one_or_more(options.get("forget"))]
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            option = str(fault["loc"][0]).replace("class_count", "classes").replace("_", "-")
            mend = "Use up to 60 letters, digits, - and _" if option == "result" else fault["msg"]
            raise InputError(f"--{option} is {fault['input']}. {mend}.") from None

    @property
    def folder(self) -> Project:
        """Showing the result that `unwrap` or `classical` makes."""
        project, suffix = Project.at(self.project), f"-{self.domain}" * (self.domain != "spatial")
        if "classical" in self.stages:
            return project.showing(self.result or f"{self.method}{suffix}")
        return project.showing(self.result or "unwrap") if "unwrap" in self.stages else project

    @property
    def makes_named_result(self) -> bool:
        return not {"unwrap", "classical"}.isdisjoint(self.stages)

    @property
    def writes(self) -> bool:
        if self.stages == ("verify",):
            return is_writable(self.project)
        return not _WITHOUT_LOCK.issuperset(self.stages)

    @property
    def grey_choice(self) -> GreyChoice:
        return self.grey or "check"

    def _as(self, kind: type[Kind]) -> Kind:
        """The options that a stage's dataclass has too."""
        return kind(**{name: getattr(self, name) for name in kind.__annotations__})


def _as_pairs(also: Any) -> Any:
    """From the command line's PROJECT=LABELS."""
    if isinstance(also, Mapping):
        return also
    if odd := [each for each in also if "=" not in each]:
        raise InputError(f"--also is {odd[0]}. Write an ingested project and its labels as PROJECT=LABELS.")
    return dict(each.split("=", 1) for each in also)
