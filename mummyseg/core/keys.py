"""Keys, which say whether stored work still holds, and checksums. They catch accidents, and not forgery."""

import hashlib
import json
from pathlib import Path
from typing import Any

import xxhash

UNUSED: Any = object()
"""In place of a field's value, it leaves the field out. So a new option breaks no key until it is used."""


def work_key(version: int, /, **inputs: Any) -> str:
    """The key of a piece of work: a digest of its algorithm's version, from 1, and of all that it depends on.

    The inputs count by value and order. Renaming one keeps every stored key, and raising the version breaks them.
    """
    return digest(*[version] * (version > 1), *(value for value in inputs.values() if value is not UNUSED))


def digest(*values: Any) -> str:
    """Of numbers, text, and lists and dictionaries of them. Any other object is refused, since its text may change."""
    return xxhash.xxh3_64_hexdigest(json.dumps(values, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
