"""Reading a user's YAML file into a checked record, with messages that name the faulty key."""

import difflib
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from .components import Record
from .errors import MummysegError

_LARGEST_FILE = 2**20

Kind = TypeVar("Kind", bound=Record)


def shipped(folder: str) -> dict[str, Any]:
    """The files of a folder in conf/, by name."""
    files = (resources.files("mummyseg.conf") / folder).iterdir()
    return dict(sorted((file.name.removesuffix(".yaml"), file) for file in files if file.name.endswith(".yaml")))


def load_record(kind: type[Kind], base: Any, changes: str | Path | None) -> Kind:
    """A shipped file, with each top-level key of the user's taking the place of its own."""
    try:
        return kind.model_validate(yaml.safe_load(base.read_bytes()) | (_read(Path(changes)) if changes else {}))
    except ValidationError as error:
        raise MummysegError(f"{changes}: {_explain(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise MummysegError(f"{path} is not a settings file of at most 1 MiB. Check the path.")
    try:
        values = yaml.load(path.read_bytes(), _NoRepeats) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise MummysegError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise MummysegError(f"{path} must hold lines of the form `key: value`.")
    return values


class _NoRepeats(yaml.SafeLoader):
    """YAML libraries let the last of two equal keys win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    # A union reports one error per member, each with the member's type after the key.
    path = [part for part in first["loc"] if not str(part).startswith(("literal[", "function-"))]
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in path)
    if first["type"] == "extra_forbidden":
        known = {key for kind in _descendants(Record) for key in kind.model_fields}
        close = difflib.get_close_matches(str(path[-1]).lower(), known - {path[-1]}, 1)
        return f"{where} is not a setting. " + (f"Did you mean {close[0]}?" if close else "Remove it.")
    causes = [each["msg"] for each in error.errors() if each["loc"][: len(path)] == first["loc"][: len(path)]]
    cause = " or ".join(causes[:2]).replace("Value error, ", "").replace(" or Input should be", " or")
    return f"{where}: {cause}." if where else f"{cause}."


def _descendants(kind: type[Record]) -> list[type[Record]]:
    return [found for child in kind.__subclasses__() for found in (child, *_descendants(child))]
