"""The address of a scan on a server, where others have a path."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from .errors import ArgumentError

_SCHEMES = ("https", "http", "s3")
_METADATA = re.compile(r"/(zarr\.json|\.zattrs|\.zgroup|\.zarray)?$")


class Address(str):
    """Such as https://host/scan.ome.zarr or s3://bucket/scan.ome.zarr."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]


Source = Path | Address


def source_of(given: str | Path) -> Source:
    """An address or a path, by the look of it. Secrets are refused, since projects and logs keep the address."""
    if isinstance(given, Path) or not (found := re.match(r"\s*([a-z][a-z0-9]+)://(.*)", given, re.I | re.S)):
        return Path(given)
    address = Address(f"{found[1].lower()}://{_METADATA.sub('', found[2].strip())}")
    if re.search(r"\?|^[^/]*@", found[2]):
        raise ArgumentError(
            "The scan's address holds a password or a query, which the project would keep for all to read. Give a "
            "plain address. For S3, put the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        is_usable = (parts := urlsplit(address)).scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ArgumentError(f"Cannot use the address {address}. Give a path, https://HOST/PATH or s3://BUCKET/PATH.")
    return address


def is_gone(given: str) -> bool:
    """Whether it is a path at which there is nothing."""
    return isinstance(source := source_of(given), Path) and not source.exists()
