"""Putting a folder's slices in order by the number in their names."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..errors import MummysegError

_NUMBER = re.compile(r"[0-9]+")

logger = logging.getLogger(__name__)


def in_slice_order(paths: Sequence[Path]) -> list[Path]:
    if len(paths) == 1:
        return list(paths)
    numbers = {path: found for path in sorted(paths) if (found := _numbers_in(path))}
    if not numbers:
        raise MummysegError(f"The images in {paths[0].parent} have no numbers in their names. Number them.")
    for path in sorted(set(paths) - set(numbers)):
        logger.warning("Left out %s: its name has no slice number.", path)
    field = _counting_field(numbers)
    ordered = sorted(numbers, key=lambda path: numbers[path][field])
    for before, after in itertools.pairwise(ordered):
        last, number = numbers[before][field], numbers[after][field]
        if number == last:
            raise MummysegError(f"{before} and {after.name} are both slice {number}. Move one of them away.")
        if number > last + 1:
            missing = f"Slice {last + 1} is" if number == last + 2 else f"Slices {last + 1} to {number - 1} are"
            raise MummysegError(f"{missing} missing between {before} and {after.name}. Fill the gap.")
    return ordered


def _numbers_in(path: Path) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(path.stem)]


def _counting_field(numbers: dict[Path, list[int]]) -> int:
    """Which number in the names counts slices. All else in them must be the same, letter case aside."""
    wording = {path: tuple(_NUMBER.split(path.stem.casefold())) for path in numbers}
    _require_one_series(wording)
    fields = list(zip(*numbers.values(), strict=True))
    field = max(reversed(range(len(fields))), key=lambda index: len(set(fields[index])))
    _require_one_series({path: (*found[:field], *found[field + 1 :]) for path, found in numbers.items()})
    return field


def _require_one_series(series_of: dict[Path, tuple[object, ...]]) -> None:
    counts = Counter(series_of.values()).most_common()
    if len(counts) > 1:
        usual, odd = (next(path for path in series_of if series_of[path] == counts[i][0]) for i in (0, -1))
        raise MummysegError(f"{odd} is not named like {usual.name}. Keep one series of slices in the folder.")
