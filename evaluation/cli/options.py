"""Making flags of the declared options, and the few that only the command line has."""

import ast
import inspect
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Annotated, Any, TypeVar, get_args

import typer

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import flag
from vocaleval.evaluation.core import controls
from vocaleval.evaluation.core import options as groups
from vocaleval.evaluation.core.declaration import Declared, declared

Command = TypeVar("Command", bound=Callable[..., None])


def _annotation(declaration: Declared) -> Any:
    """Return the type and the flag by which Typer takes an option."""
    name, kind, option, default = declaration
    text, metavar = option.help, option.metavar or "|".join(option.choices) or None
    if option.is_argument:
        return Annotated[str, typer.Argument(metavar=metavar, help=text)]
    spelt = flag(name)
    if kind is bool:
        spelt += f"/{flag(name, False)}" if default else ""
    elif option.is_repeated:
        kind, text = list[str], f"{text} May be repeated."
    else:
        kind = next((number for number in (int, float) if number in (kind, *get_args(kind))), str)
    made = typer.Option(spelt, help=text, metavar=metavar, rich_help_panel=option.panel)
    return Annotated[kind | None if default is None else kind, made]


Tasks = Annotated[
    list[str],
    typer.Argument(
        metavar="TASK",
        help=f"{get_args(groups.TaskArgument)[1].help} Or vocalcoach for its five tasks, or all.",
    ),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="SRC",
        help=f"{get_args(groups.Data)[1].help} For several benchmarks, repeat it as "
        "vocalgrad=SRC and so on.",
    ),
]
MovedData = Annotated[
    list[str] | None,
    typer.Option("--data", metavar="SRC", help="Where the runs' data is now, if it has moved."),
]
MovedSets = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="SRC",
        help="Where a set of data is now, if it has moved. Repeat it for each set.",
    ),
]
_TABLE_FORMATS = ("table", "markdown", "csv", "latex")
TableFormat = Annotated[
    str, typer.Option("--format", metavar="|".join(_TABLE_FORMATS), help="Of the table.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, not a table.")]


def with_options(owner: Any = None) -> Callable[[Command], Command]:
    """Make flags of the declared options among a command's parameters.

    In place of its ``**keywords``, the command also gets the options of a group or a function.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        found = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        added = {n: o for n, o in declared(owner).items() if n not in found} if owner else {}
        for name, o in (declared(command) | added).items():
            if o.option.has_flag:
                found[name] = Parameter(
                    name, Parameter.KEYWORD_ONLY, default=o.default, annotation=_annotation(o)
                )
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in found.values()]
        parameters.sort(key=lambda parameter: parameter.name == "as_json")
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def with_arguments(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Turn each repeated ``KEY=VALUE`` option into a dict."""
    pairs = (*controls.CONTROLS, "price")
    return {k: _arguments(k, v) if k in pairs else v for k, v in keywords.items()}


def _arguments(option: str, given: list[str] | None) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for entry in given or ():
        key, equals, text = (part.strip() for part in entry.partition("="))
        value = _value(text)
        is_list = isinstance(value, str) and re.search(r",\s*\w+=", value)
        if not (equals and re.fullmatch(r"[\w.-]+", key)) or is_list:
            raise InputError(f"Give {flag(option)} as KEY=VALUE, and repeat it for each key.")
        if key in arguments:
            raise InputError(f"{flag(option)} gives {key} twice. Keep one.")
        arguments[key] = value
    return arguments


def _value(text: str) -> Any:
    """Read JSON or a Python literal, and anything else as text."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return text


def table_format(given: str) -> str:
    """Check the ``--format`` of a table."""
    if given.lower() not in _TABLE_FORMATS:
        raise unknown_name("--format", given, _TABLE_FORMATS)
    return given.lower()


def sources(given: list[str] | None) -> str | dict[str, str] | None:
    """Read ``--data``: one source, or one for each benchmark or task as ``NAME=SRC``."""
    if not given:
        return None
    named = [entry.partition("=") for entry in given]
    is_named = all(source and name.replace("-", "_").isidentifier() for name, _, source in named)
    if is_named and not any(map(os.path.exists, given)):
        return {name: source for name, _, source in named}
    if len(given) > 1:
        raise InputError("Give --data once, or once per benchmark as vocalgrad=SRC and so on.")
    return given[0]


def places(given: list[str] | None) -> list[str | dict[str, str] | None]:
    """Read a ``--data`` that is repeated for each set, with or without its benchmark's name."""
    return [sources([entry]) for entry in given or ()]
