"""The table of points that `check` writes, and in which the user names each point's class."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from ..core.classes import LabelClass
from ..core.errors import InputError
from ..core.geometry import Shape, as_shape
from .spreadsheets import as_typed, read_rows, write_csv

TITLES = "z", "y", "x", "class"
_NO_ANSWER = ("", "?", "-", "na", "n/a", "nan", "unsure", "unknown")


def write_points(path: Path, points: Iterable[tuple[Shape, int | None]]) -> None:
    """Each point comes with the id of any answer that it has already."""
    write_csv(path, TITLES, ([*point, answer] for point, answer in points))


def read_answers(path: Path, classes: Sequence[LabelClass], drawn: Container[Shape]) -> dict[Shape, int]:
    """Class ids by point, for the rows that have an answer. Every such point must be among those `drawn`."""
    rows = read_rows(path)
    titles = [[cell.casefold() for cell in row] for row in rows]
    header = next((at for at, row in enumerate(titles) if all(row.count(title) == 1 for title in TITLES)), None)
    if header is None:
        raise InputError(f"{path} needs one column each of z, y, x and class. Give the table that `check` wrote.")
    columns, answers = [titles[header].index(title) for title in TITLES], dict[Shape, int]()
    for number, row in enumerate(rows[header + 1 :], header + 2):
        *place, word = (row[column] if column < len(row) else "" for column in columns)
        where, word = f"Line {number} of {path}", as_typed(word)
        if any(row[len(titles[header]) :]) and not word:
            raise InputError(f"{where} has something beyond the last column. Put the answer under class.")
        if (label := _class_called(word, classes, where)) is None:
            continue
        numbers = [each for each in map(_whole_number, place) if each is not None]
        if len(numbers) < len(place) or (point := as_shape(numbers)) not in drawn:
            raise InputError(
                f"{where} is no point that `check` drew from this result, and only those give a fair score. Restore "
                "its z, y and x, or remove the line."
            )
        if answers.setdefault(point, label) != label:
            raise InputError(f"{where} gives another class than an earlier line for the same point. Keep one.")
    if not answers:
        raise InputError(f"{path} has no answer. Write each point's class, by name or id, in the column class.")
    return answers


def _class_called(word: str, classes: Sequence[LabelClass], where: str) -> int | None:
    """None if it stands for no answer."""
    plain, number = _plain(word), _whole_number(word)
    # An id goes before a name that is a number, since the page and the table of earlier answers hold ids.
    named = {each.id for each in classes if number == each.id} or {
        each.id for each in classes if plain == _plain(each.name)
    }
    if len(named) == 1:
        return named.pop()
    if not named and plain in _NO_ANSWER:
        return None
    listing = ", ".join(f"{each.id} ({each.name})" for each in classes)
    cause, mend = ("fits several classes", "one that fits only one") if named else ("is no class", "a name or an id")
    raise InputError(f"{where} says {word[:40]!r}, which {cause}. Leave it empty, or give {mend} of: {listing}.")


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _whole_number(cell: str) -> int | None:
    """A spreadsheet may save 2 as 2.0 or 2,00."""
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None
