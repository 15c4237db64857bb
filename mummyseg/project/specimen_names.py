"""Naming specimens after their scans."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from ..core.addresses import Address, source_of
from ..core.plugins import formats_of
from ..io import readers

_UNSAFE_IN_ADDRESSES = re.compile(r'[<>:"\\|?*]')
_LONGEST_BYTES = 120


def new_names(scans: Sequence[str], taken: Iterable[str]) -> dict[str, str]:
    """A name for each scan that can be a folder's beside those that are `taken`, whatever the file system.

    It is the scan's own without its suffix. Where that is not unique, those of the folders above come before it.

    >>> new_names(["/data/a/head.nii.gz", "/data/b/head.nii.gz", "/data/ibis.tif"], ["b_head"])
    {'/data/ibis.tif': 'ibis', '/data/a/head.nii.gz': 'a_head', '/data/b/head.nii.gz': 'data_b_head'}
    """
    names, used, parts = dict[str, str](), set(map(_folded, taken)), {scan: _parts(scan) for scan in sorted(scans)}
    # Files of one folder that differ only in their suffix are not told apart by any folder's name.
    twins = Counter(tuple(map(_folded, each)) for each in parts.values())
    for depth in range(1, 1 + max(map(len, parts.values()), default=0)):
        offers = {
            scan: _joined(each[-depth:])
            for scan, each in parts.items()
            if scan not in names and twins[tuple(map(_folded, each))] == 1
        }
        counts = Counter(map(_folded, offers.values()))
        names |= {scan: name for scan, name in offers.items() if counts[key := _folded(name)] == 1 and key not in used}
        used |= set(map(_folded, names.values()))
    for scan in (each for each in parts if each not in names):
        whole = _joined([source_of(scan).name])
        numbered = itertools.chain([whole], (f"{whole}_{number}" for number in itertools.count(2)))
        names[scan] = next(each for each in numbered if _folded(each) not in used)
        used.add(_folded(names[scan]))
    return names


def _parts(scan: str) -> list[str]:
    source = source_of(scan)
    *folders, name = (
        _UNSAFE_IN_ADDRESSES.sub("_", source).split("/")[2:]
        if isinstance(source, Address)
        else source.parts[1:] or [""]
    )
    return [*folders, _without_suffix(name)]


def _without_suffix(name: str) -> str:
    """Only that of a known format goes, since a folder may be called "mouse 1.5 years"."""
    known = "|".join(map(re.escape, (*formats_of(readers.__name__), ".zarr", ".raw", ".vol")))
    return re.sub(rf"(?<=.)(\.ome)?({known})$", "", name, flags=re.IGNORECASE)


def _joined(parts: Sequence[str]) -> str:
    """Never hidden, and never a way out of the folder."""
    name = "_".join(parts).encode(errors="replace")[-_LONGEST_BYTES:].decode(errors="ignore")
    return name.strip(". ") or "scan"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
