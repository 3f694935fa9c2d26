"""Arguments and options that several commands share."""

from typing import Annotated

import typer

Task = Annotated[str, typer.Argument(metavar="TASK", help="vocalgrad.")]
Data = Annotated[
    str | None,
    typer.Option(
        "--data",
        metavar="SRC",
        help="A folder, or a Hub dataset as owner/name@revision. Default: the official release.",
    ),
]
Categories = Annotated[
    list[str] | None,
    typer.Option("--category", metavar="NAME", help="Take this category. May be repeated."),
]
Limit = Annotated[
    int | None,
    typer.Option("--limit", metavar="N", min=1, help="Take a balanced sample of N clips."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, not a table.")]
