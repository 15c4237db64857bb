"""Reading a model file."""

import zipfile
import zlib
from pathlib import Path

from ..core.archives import load_record
from ..core.errors import InputError
from .model import DOCUMENT, Model


def load_model(path: str | Path) -> Model:
    """Read a model that `train` or `Model.save` wrote, in this release or an earlier one.

    Examples
    --------
    >>> model = mummyseg.load_model("project/model.mummyseg")
    """
    if not Path(path).is_file():
        raise InputError(f"There is no model at {path}. Make one with `mummyseg train`.")
    try:
        model = load_record(Model, Path(path), DOCUMENT)
        model.check()
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or not a mummyseg model. Copy it again, or train anew.") from error
    return model
