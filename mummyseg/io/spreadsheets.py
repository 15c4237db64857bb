"""CSV files: read as spreadsheets save them, and written so that users' text stays text."""

import csv
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import InputError
from ..core.text_files import read_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SEPARATORS = ";\t|,"  # The comma comes last, since it may be a decimal mark.


def read_rows(path: Path, largest_mib: int = 1) -> list[list[str]]:
    """Split by the separator that most lines have. `csv.Sniffer` fails on rows of different lengths."""
    lines = read_text(path, largest_mib).splitlines(keepends=True)
    separator = max(_SEPARATORS, key=lambda each: sum(each in line for line in lines))
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}). Save it as CSV UTF-8.") from None


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_harmless(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _harmless(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
