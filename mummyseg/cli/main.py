"""The command line. Only the command that is called is imported, so that it starts quickly."""

import io
import sys
from importlib import resources
from typing import Annotated, Any

import typer.core

import mummyseg

from ..core.start_up import loading_libraries
from .console import as_command


class _Commands(typer.core.TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, listed, rest = super().resolve_command(ctx, args)
        if not name or not listed:
            return name, listed, rest
        with loading_libraries():
            from .flags import typer_command

            return name, typer_command(name), rest


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print("mummyseg", mummyseg.__version__)
        raise typer.Exit


@app.callback()
def _mummyseg(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True, metavar="")
    ] = False,
) -> None:
    """Segment huge CT volumes from a few labelled slices."""


def _summary(name: str) -> str:
    """The first line of the command's module."""
    source = (resources.files("mummyseg") / "stages" / f"{name}.py").read_text(encoding="utf-8")
    return source.partition("\n")[0].strip('"')


for _name in mummyseg.COMMANDS:
    app.command(_name.replace("_", "-"), short_help=_summary(_name))(lambda: None)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Class names may hold what the terminal's encoding does not.
    with as_command():
        app()
