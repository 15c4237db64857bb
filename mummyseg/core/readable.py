"""Results that a person can read, in a terminal or in a notebook."""

import html
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel
from rich import box, table
from rich.console import Console

from .errors import in_python_words

MOST_LISTED = 10


class Table:
    def __init__(self, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.titles, self.rows = titles, [list(map(str, row)) for row in rows]

    def __str__(self) -> str:
        layout = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, title in enumerate(self.titles):
            layout.add_column(title, justify="right" if index else "left")
        for row in self.rows:
            layout.add_row(*row)
        # Never cut a number to fit, and never read a class name as markup.
        plain = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False, "force_terminal": False}
        Console(file=(text := io.StringIO()), width=10_000, **plain).print(layout)  # type: ignore[arg-type]
        return text.getvalue()

    def html(self) -> str:
        rows = [("th", self.titles), *(("td", row) for row in self.rows)]
        lines = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) for tag, cells in rows)
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


Lines = Iterator[str | Table]


class Readable(BaseModel):
    """`--json` prints its fields. Otherwise a command prints its `lines`, as do `print` and a notebook."""

    def lines(self) -> Lines:
        """In the command line's words."""
        return (f"{name}: {value}" for name, value in self)

    def exit_status(self) -> int | str:
        """For the command line: 0, or else a number, or a message for standard error."""
        return 0

    def __str__(self) -> str:
        return "\n".join(in_python_words(line) if isinstance(line, str) else str(line) for line in self.lines())

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return "".join(
            line.html() if isinstance(line, Table) else f"<pre>{html.escape(in_python_words(line))}</pre>"
            for line in self.lines()
        )


def figure(value: float | None) -> str:
    """To four digits, or to whole numbers."""
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def with_interval(value: float | None, interval: tuple[float, float] | None) -> str:
    return f"{figure(value)} ({figure(interval[0])} to {figure(interval[1])})" if interval else figure(value)


def percent(value: float | None, interval: tuple[float, float] | None) -> str:
    return f"{value:.1f}% ({interval[0]:.1f} to {interval[1]:.1f})" if interval else "-"
