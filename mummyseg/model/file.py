"""Reading a model file."""

import re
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
    if not (path := Path(path).expanduser()).is_file():
        mend = "Name the .mummyseg file in it" if path.is_dir() else "Make one with `mummyseg train`"
        raise InputError(f"There is no model at {path}. {mend}.")
    try:
        model = load_record(Model, path, DOCUMENT)
        model.check()
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RecursionError) as error:
        if unknown := re.search(r"kind is ([\w-]+); use one of", str(error)):
            raise InputError(
                f"{path} uses {unknown[1]}, which this mummyseg lacks. Use the one that trained it."
            ) from error
        raise InputError(f"{path} is damaged, or not a mummyseg model. Copy it again, or train anew.") from error
    return model
