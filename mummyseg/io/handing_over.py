"""Putting finished files where the user asked for them, without harm to any that are theirs."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..digests import digest, file_digest
from ..errors import MummysegError
from .project import Project


@contextlib.contextmanager
def handing_over(project: Project, targets: Sequence[Path]) -> Iterator[Path]:
    """Give a folder in which to write these files or folders of one parent. They move into place once all is well."""
    for target in targets:
        _check_replaceable(project, target)
    scratch = targets[0].with_name(f".{targets[0].name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    (new := scratch / "new").mkdir(parents=True)
    try:
        yield new
        for target in targets:
            _check_replaceable(project, target)
        for target in targets:
            if target.is_dir() or (target.exists() and not (new / target.name).exists()):
                target.rename(scratch / "old" if target.is_dir() else scratch / target.name)
            if (new / target.name).exists():
                (new / target.name).replace(target)
                with contextlib.suppress(OSError):  # The project may be read-only. Then this is never replaced.
                    project.exports.mkdir(exist_ok=True)
                    _record(project, target).write_text(_state(target), encoding="ascii")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _check_replaceable(project: Project, target: Path) -> None:
    """An export that the user has since corrected is theirs."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    record = _record(project, target)
    if not record.exists() or record.read_text(encoding="ascii") != _state(target):
        cause = (
            "has changed since mummyseg wrote it" if record.exists() else "exists, and this project did not write it"
        )
        raise MummysegError(f"{target} {cause}. Choose another name, or remove it.")


def _record(project: Project, target: Path) -> Path:
    """By its place relative to the project if it lies within, since a project may move."""
    place = target.relative_to(project.root) if target.is_relative_to(project.root) else target.resolve()
    return project.exports / digest(str(place))


def _state(target: Path) -> str:
    files = sorted(file for file in target.rglob("*") if file.is_file()) if target.is_dir() else [target]
    own = (file for file in files if file.name not in (".DS_Store", "Thumbs.db"))
    return digest([(str(file.relative_to(target)), _stamp(file)) for file in own])


def _stamp(file: Path) -> object:
    """Tables go by content, since they lie in the project, which may be copied."""
    return file_digest(file) if file.suffix in (".csv", ".json") else (file.stat().st_size, file.stat().st_mtime_ns)
