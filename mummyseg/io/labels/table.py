"""A class table: the ids, names and colours of the classes, as CSV or YAML, or as ITK-SNAP or Slicer write it."""

import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from ...core.classes import MOST_CLASSES, ClassNames, LabelClass
from ...core.errors import InputError
from ...core.records import Record
from ...core.text_files import checked, read_text, read_values
from ..spreadsheets import as_typed, read_rows, write_csv

TABLE_NAMES = ("classes.csv", "classes.yaml", "classes.yml", "classes.txt", "classes.label", "classes.ctbl")
_COLUMNS = ("id", "name", "colour", "r", "g", "b")
_NOTES = "notes"
_WHOLE_NUMBER = re.compile(r"\d+(\.0*)?")
# What a title may be, without the words for a class in it. The earlier a word, the surer its meaning.
_CLASS_WORDS = {"class", "label", "segment", "material", "tissue", "structure", "region", "phase", "category", "type"}
_TITLES = {
    "id": (
        "id",
        "value",
        "pixel value",
        "grey value",
        "gray value",
        "index",
        "idx",
        "number",
        "no",
        "nr",
        "code",
        "#",
        "",
    ),
    "name": ("name", "", "title", "description"),
    "colour": (
        "colour",
        "colour hex",
        "hex colour",
        "colour rgb",
        "rgb colour",
        "colour code",
        "colour name",
        "hex",
        "hex code",
        "rgb",
    ),
    **{name[0]: (name[0], name, f"colour {name[0]}") for name in ("red", "green", "blue")},
}


_RGB = r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)"
_ITK_SNAP = re.compile(rf'(?P<id>\d+)\s+{_RGB}\s+[\d.,]+\s+[01]\s+[01]\s+"+(?P<name>.*?)"+')
_SLICER = re.compile(rf"(?P<id>\d+)\s+(?P<name>\S+)\s+{_RGB}\s+\d+")
_PLACEHOLDER = re.compile(r"Label \d+|Clear( Label)?", re.I)


class _Table(Record):
    classes: ClassNames = Field(max_length=MOST_CLASSES)


def read_table(path: Path) -> ClassNames:
    values: Any = (
        read_values(path)
        if path.suffix.lower() in (".yaml", ".yml", ".json")
        else _described(path) or list(_rows(path))
    )
    if not values:
        raise InputError(f"{path} lists no class. Write a row such as `2,bone,#ffe119` for each.")
    if isinstance(values, list) and len(values) > MOST_CLASSES:
        raise InputError(f"{path} lists over {MOST_CLASSES} classes. Keep those that the labels have.")
    is_whole = isinstance(values, dict) and not all(str(key).isdecimal() for key in values)
    return checked(_Table, values if is_whole else {"classes": values}, path).classes


def write_table(path: Path, classes: Sequence[LabelClass]) -> None:
    write_csv(
        path, ("id", "name", "colour"), ((each.id, each.name, f"#{bytes(each.colour).hex()}") for each in classes)
    )


def _described(path: Path) -> list[dict[str, Any]]:
    """The classes of ITK-SNAP's label descriptions or of Slicer's colour table. Empty if it is neither."""
    lines = [(number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not (form := next((each for each in (_ITK_SNAP, _SLICER) if lines and each.fullmatch(lines[0][1])), None)):
        return []
    classes = []
    for number, line in lines:
        if not (found := form.fullmatch(line)):
            raise InputError(f"Line {number} of {path} does not have the columns of those before. Mend or remove it.")
        name = found["name"].strip() if form is _ITK_SNAP else found["name"].replace("_", " ")
        name = None if _PLACEHOLDER.fullmatch(name) else name or None
        classes.append({"id": found["id"], "name": name, "colour": found.group("r", "g", "b")})
    return classes


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """The header is the last row before the classes that has a title for the id. Without one, the columns are id,
    name and colour."""
    rows = read_rows(path)
    first = next((at for at, row in enumerate(rows) if any(map(_WHOLE_NUMBER.fullmatch, row))), len(rows))
    headers = ((at + 1, _columns(path, rows[at], rows[at + 1 :])) for at in reversed(range(first)))
    start, header = next((each for each in headers if "id" in each[1]), (0, ["id", "name", "colour"]))
    for number, row in enumerate(rows[start:], start + 1):
        if not any(row) or row[0].startswith("# "):
            continue
        cells: dict[str, Any] = {
            title: as_typed(cell) for title, cell in zip(header, row, strict=False) if cell and title != _NOTES
        }
        if "" in cells or any(row[len(header) :]) or not _WHOLE_NUMBER.fullmatch(cells.get("id", "")):
            raise InputError(
                f"Line {number} of {path} does not fit the columns {', '.join(filter(None, header))}. Write a whole "
                "number for the id, such as `2,bone,#ffe119`, under the header `id,name,colour`."
            )
        if cells.keys() >= {*"rgb"}:
            cells["colour"] = [cells.pop(part) for part in "rgb"]
        yield cells


def _columns(path: Path, titles: list[str], rows: list[list[str]]) -> list[str]:
    """What each column holds, by its title. Under one such as `Label`, numbers are ids and words are names."""
    words = [re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold()) for title in titles]
    plain = [" ".join(word for word in each if word not in _CLASS_WORDS).replace("color", "colour") for each in words]
    plain = [re.sub(f"^({'|'.join(_CLASS_WORDS)})", "", each) if " " not in each else each for each in plain]
    columns = [_NOTES if title else "" for title in titles]
    cells = [
        [row[at] for row in rows if row[at:] and row[at] and not row[0].startswith("# ")] for at in range(len(titles))
    ]
    is_numeric = [any(map(_WHOLE_NUMBER.fullmatch, each[:1])) for each in cells]
    for column, meanings in _TITLES.items():
        found = sorted(
            (meanings.index(title), at)
            for at, title in enumerate(plain)
            if columns[at] == _NOTES and title in meanings and (title or is_numeric[at] == (column == "id"))
        )
        if found[1:] and found[0][0] == found[1][0]:
            one, other = (titles[at] for _, at in found[:2])
            raise InputError(f"{path} has the column {column} twice, as {one} and {other}. Remove one.")
        if found:
            columns[found[0][1]] = column
    if "id" not in columns:
        return columns
    for at in (at for at, column in enumerate(columns) if column == _NOTES and plain[at] != "colour a"):
        if difflib.get_close_matches(plain[at], set(_COLUMNS) - set(columns), 1, 0.7):
            columns[at] = titles[at].casefold()  # A slip, which the check of the table names.
        elif "colour" not in columns and cells[at] and all(re.fullmatch("#[0-9a-fA-F]{6}", each) for each in cells[at]):
            columns[at] = "colour"
        elif "name" not in columns and not is_numeric[at] and not re.match("note|comment|remark", plain[at]):
            columns[at] = "name"
    return columns
