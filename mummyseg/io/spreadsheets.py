"""CSV files: read as spreadsheets save them, and written so that users' text stays text."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import MummysegError
from ..core.text_files import read_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SEPARATORS = ";\t|,"  # The comma comes last, since it may be a decimal mark.
_NUMBER = re.compile(r"\d+([.,]\d+)?")


def read_rows(path: Path) -> list[list[str]]:
    """Split by the separator that gives most rows a number in a cell of its own."""
    lines = read_text(path).splitlines(keepends=True)
    try:
        tables = [
            [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=each, skipinitialspace=True)]
            for each in _SEPARATORS
        ]
    except csv.Error as error:
        raise MummysegError(f"{path} is not a CSV table ({error}). Save it as CSV UTF-8.") from None

    def fit(table: list[list[str]]) -> tuple[int, int]:
        split = [row for row in table if len(row) > 1]
        return sum(any(map(_NUMBER.fullmatch, row)) for row in split), len(split)

    return max(tables, key=fit)


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_harmless, row) for row in rows)


def _harmless(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
