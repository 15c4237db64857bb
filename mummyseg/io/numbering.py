"""Putting a folder's slices in series and in order, by the numbers in their names."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from ..core.errors import InputError

_NUMBER = re.compile(r"[0-9]+")


class Numbering(BaseModel):
    """How a scan's files name its slices."""

    first: int = 1
    pattern: str = "*"
    """A file's name in lower case, with a star for its number and no suffix."""
    reordered: list[str] | None = None
    """Where DICOM files do not count up along z: their names in the order of z, or none for the frames of one."""
    direction: int = Field(default=0, exclude_if=lambda direction: not direction)
    """Of those files, as viewers list them: 1 along z, -1 against it, and 0 if it is neither or not known."""
    step: int = Field(default=1, exclude_if=lambda step: step == 1)
    """From the number of one slice to that of the next."""


@dataclass(frozen=True)
class Series:
    pattern: str
    numbers: dict[Path, int]
    step: int = 1

    @property
    def numbering(self) -> Numbering:
        return Numbering(first=min(self.numbers.values()), pattern=self.pattern, step=self.step)

    def in_order(self) -> list[Path]:
        ordered = sorted(self.numbers, key=self.numbers.__getitem__)
        for before, after in itertools.pairwise(ordered):
            last, number = self.numbers[before], self.numbers[after]
            if number == last:
                raise InputError(f"{before} and {after.name} are both slice {number}. Move one of them away.")
            if number != last + self.step:
                missing = f"Slice {last + 1} is" if number == last + 2 else f"Slices {last + 1} to {number - 1} are"
                raise InputError(f"{missing} missing between {before} and {after.name}. Fill the gap.")
        return ordered


def numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in _NUMBER.findall(name)]


def wording(name: str) -> tuple[str, ...]:
    return tuple(_NUMBER.split(name.casefold()))


def split_series(paths: Iterable[Path]) -> list[Series]:
    """In a series, names differ only in one number and in letter case. Names without a number are in none."""
    by_wording = defaultdict(list)
    for path in sorted(paths):
        if numbers_in(path.stem):
            by_wording[wording(path.stem)].append(path)
    series = []
    for alike in by_wording.values():
        numbers = {path: numbers_in(path.stem) for path in alike}
        fields = list(zip(*numbers.values(), strict=True))
        field = max(reversed(range(len(fields))), key=lambda index: len(set(fields[index])))
        groups: dict[tuple[int, ...], dict[Path, int]] = defaultdict(dict)
        for path, found in numbers.items():
            groups[*found[:field], *found[field + 1 :]][path] = found[field]
        for group in groups.values():
            name = next(iter(group)).stem.casefold()
            start, stop = list(_NUMBER.finditer(name))[field].span()
            series.append(Series(f"{name[:start]}*{name[stop:]}", group))
    return series
