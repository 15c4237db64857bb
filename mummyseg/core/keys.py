"""Short fingerprints of files and values. They catch accidents, and are no defence against forgery."""

import hashlib
import json
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
