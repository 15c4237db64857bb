"""What is on record of the published result: its done records, and its finest labels as they were written."""

import json
import shutil
from pathlib import Path

from ..core.files import replacing, share
from ..core.keys import file_digest
from ..execution.ledger import Ledger
from .folder import Project

_STAMPS = "stamps.json"
_METADATA = "zarr.json"


def published_ledger(project: Project, latest: Ledger | None = None) -> Ledger:
    """The done records of the result in view: the `latest` ones, unless those are of an unfinished run."""
    latest = latest or Ledger(*project.ledger)
    return latest if latest.finished else Ledger(project.published, "records")


def set_records_aside(project: Project, ledger: Ledger) -> None:
    """Call it before a new run takes the ledger over."""
    if ledger.finished:
        with replacing(Ledger(project.published, "records").path) as scratch:
            shutil.copyfile(ledger.path, scratch)


def label_shards(project: Project, ledger: Ledger) -> dict[str, str]:
    """The checksums of the shards of level 0, by path within the project."""
    level = f"{project.segmentation.relative_to(project.root).as_posix()}/0/c/"
    files = (each for done in ledger.finished for each in done.files.items())
    return {name: checksum for name, (_, checksum) in files if name.startswith(level)}


def changed_shards(project: Project, ledger: Ledger) -> list[str]:
    """Those of level 0 that are gone or differ from their records. One with its known size and time is not read."""
    if not project.segmentation.exists():
        return []
    stamps = _stamps(project)
    return [
        name
        for name, checksum in label_shards(project, ledger).items()
        if not (stamp := _stamp(project.root / name))
        or (stamp != stamps.get(name) and file_digest(project.root / name) != checksum)
    ]


def original(project: Project, name: str) -> Path:
    """Where a shard of level 0 is kept as it was published."""
    return project.published / (project.root / name).relative_to(project.segmentation)


def keep_originals(project: Project, ledger: Ledger, is_new: bool = False) -> None:
    """Link the shards of level 0 that are as recorded, and note their sizes and times. Unless the result `is_new`,
    and so unseen by any user, each is checked first."""
    stamps, noted = _stamps(project), 0
    for name, checksum in label_shards(project, ledger).items():
        stamp = _stamp(file := project.root / name)
        if stamp and stamp != stamps.get(name) and (is_new or file_digest(file) == checksum):
            share(file, original(project, name))
            stamps[name], noted = stamp, noted + 1
    if noted:
        shutil.copyfile(project.segmentation / "0" / _METADATA, project.published / "0" / _METADATA)
        with replacing(project.published / _STAMPS) as scratch:
            scratch.write_text(json.dumps(stamps), encoding="utf-8")


def _stamps(project: Project) -> dict[str, list[int]]:
    try:
        return dict(json.loads((project.published / _STAMPS).read_bytes()))
    except (FileNotFoundError, ValueError):  # They only save time.
        return {}


def _stamp(file: Path) -> list[int] | None:
    try:
        stat = file.stat()
    except FileNotFoundError:
        return None
    return [stat.st_size, stat.st_mtime_ns]
