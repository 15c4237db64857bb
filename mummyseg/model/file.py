"""The model file: a ZIP of one JSON document and plain NumPy arrays. Nothing in it is ever run."""

import json
import zipfile
import zlib
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import MummysegError
from ..core.files import replacing
from ..project.folder import check_format
from .model import Model

_DOCUMENT = "model.json"
_LARGEST_UNPACKED = 8 * 2**30


def save_model(model: Model, path: str | Path) -> None:
    """Equal models give equal bytes."""
    arrays: dict[str, Array] = {}
    document = json.dumps(model.model_dump(mode="json", context=arrays), indent=1)
    with replacing(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(_entry(_DOCUMENT), document)
        for name, array in arrays.items():
            with archive.open(_entry(name), "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def load_model(path: str | Path) -> Model:
    if not Path(path).is_file():
        raise InputError(f"There is no model at {path}. Make one with `mummyseg train`.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _LARGEST_UNPACKED:
                raise ValueError("over 8 GiB")
            document = json.loads(archive.read(_DOCUMENT))
            check_format(path, document["format"], Model)
            names = set(archive.namelist()) - {_DOCUMENT}
            arrays = {name: np.load(archive.open(name), allow_pickle=False) for name in names}
        model = Model.model_validate(document, context=arrays)
        model.check()
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is damaged, or not a mummyseg model. Copy it again, or train anew.") from error
    return model


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # Its date is fixed.
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry
