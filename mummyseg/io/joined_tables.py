"""Several specimens' CSV tables as one, whatever their columns."""

import csv
from collections import UserString
from collections.abc import Iterator, Mapping
from pathlib import Path

from .spreadsheets import write_csv


def join_tables(out: Path, tables: Mapping[str, Path], notes: Mapping[str, Mapping[str, str]]) -> None:
    """Write the rows of each table after a `specimen` column with its key. No table is held in memory.

    The tables are ones that mummyseg wrote. A column that some lack stays empty for those. `notes` are further
    columns, by title and then by specimen.
    """
    titles = list(dict.fromkeys(title for path in tables.values() for title in next(_rows(path))))

    def joined() -> Iterator[list[object]]:
        for specimen, path in tables.items():
            rows, last = _rows(path), [by_specimen.get(specimen) for by_specimen in notes.values()]
            own = next(rows)
            for row in rows:
                cells = dict(zip(own, row, strict=True))
                yield [specimen, *(_verbatim(cells.get(title, "")) for title in titles), *last]

    write_csv(out, ["specimen", *titles, *notes], joined())


def _rows(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def _verbatim(cell: str) -> object:
    """Text has been made harmless already, so this is a negative number, which must not be taken for a formula."""
    return UserString(cell) if cell.startswith("-") else cell
