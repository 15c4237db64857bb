"""A command's arguments and flags, made from its options."""

import sys
from inspect import Parameter, Signature
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer.main

from ..driver.command import Command, command_named

_JSON = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def typer_command(name: str) -> Any:
    command = command_named(name.replace("-", "_"))

    def call(json: bool = False, **options: Any) -> None:
        if result := command.of(**{name: value for name, value in options.items() if value is not None}).call():
            for line in [result.model_dump_json()] if json else result.lines():
                print(line)
            if status := result.exit_status():
                sys.exit(status)

    parameters = [_parameter(command, each) for each in command.public_options()]
    if command.result_type():
        parameters.append(Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=_JSON))
    vars(call)["__signature__"] = Signature(parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)  # Its tables cut long flags short.
    app.command(name, help=command.description())(call)
    return typer.main.get_command(app)


def _parameter(command: type[Command], name: str) -> Parameter:
    info, flag = command.model_fields[name], f"--{name.replace('_', '-')}"
    default = Parameter.empty if command.is_required(name) else None if info.default in ((), {}) else info.default
    typed = _as_typed(info.annotation)
    if name in command.arguments:
        form: Any = typer.Argument(metavar=name.upper(), help=info.description)
    else:
        # What is off by default needs no flag to switch it off.
        form = typer.Option(
            *[flag] * (default is False), help=info.description, case_sensitive=False, metavar=_metavar(typed)
        )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[typed, form])


def _metavar(typed: Any) -> str | None:
    return "<text>..." if typed == list[str] else "" if typed is bool else None


def _as_typed(annotation: Any) -> Any:
    """The type to read from the command line. Pydantic checks the rest."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):
        return str if str in parts else _as_typed(next(each for each in parts if each is not NoneType))
    if origin is Literal and not isinstance(parts[0], str):
        return type(parts[0])
    return list[str] if origin in (tuple, dict) else annotation
