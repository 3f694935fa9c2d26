"""Arguments and options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from vocaleval._errors import InputError

TASKS = "vocalgrad, vocalaffect, or vocalcoach-top3, -segment, -pairwise, -score or -claims"
_COACH = "VocalCoachBench"

Task = Annotated[str, typer.Argument(metavar="TASK", help=f"{TASKS}.")]
Tasks = Annotated[
    list[str], typer.Argument(metavar="TASK", help=f"{TASKS}; vocalcoach for those five; or all.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="SRC",
        help="A folder, or a Hub dataset as owner/name@revision. Default: the official release. "
        "For several benchmarks, repeat it as vocalgrad=SRC and so on.",
    ),
]
MovedData = Annotated[
    list[str] | None,
    typer.Option("--data", metavar="SRC", help="Where the runs' data is now, if it has moved."),
]
Protocol = Annotated[
    str | None, typer.Option("--protocol", help="main (default) or simple.", rich_help_panel=_COACH)
]
Variant = Annotated[
    str | None,
    typer.Option(
        "--variant",
        metavar="NAME",
        help="order-swap, audio-reference, audio-first, paraphrases, ternary, "
        "variation-detection, cross-attribute, few-shot, source-bias or beep.",
        rich_help_panel="VocalGrad",
    ),
]
Examples = Annotated[
    Path | None,
    typer.Option(
        "--examples",
        metavar="DIR",
        help="The generated set that few-shot draws from.",
        rich_help_panel="VocalGrad",
    ),
]
AudioDirs = Annotated[
    list[Path] | None,
    typer.Option(
        "--audio-dir",
        metavar="DIR",
        help="Recordings that the release lacks, found by file name. May be repeated.",
    ),
]
Prompts = Annotated[
    str | None,
    typer.Option(
        "--prompts",
        metavar="official|DIR",
        help="The authors' prompts, downloaded or from a folder. Default: our own wording.",
        rich_help_panel=_COACH,
    ),
]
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
    typer.Option(
        "--category", metavar="NAME", help="Take this category of VocalGrad. May be repeated."
    ),
]
Limit = Annotated[
    int | None,
    typer.Option("--limit", metavar="N", min=1, help="Take a balanced sample of N items."),
]
Interval = Annotated[
    str | None,
    typer.Option(
        "--interval",
        metavar="cluster|clip",
        help="'clip' gives VocalGrad its authors' interval, which ignores speakers.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, not a table.")]


def in_panel(panel: str, text: str, *names: str, metavar: str | None = None) -> object:
    """Declare an option under a heading of the help."""
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


JUDGING = "The judge of vocalcoach-claims"
Judge = Annotated[
    str | None, in_panel(JUDGING, "Any text model, named as for run's --model.", metavar="SPEC")
]
JudgeUrl = Annotated[str | None, in_panel(JUDGING, "The judge's server.", metavar="URL")]
JudgeMaxTokens = Annotated[int | None, in_panel(JUDGING, "Replace the official token budgets.")]
JudgeEffort = Annotated[str | None, in_panel(JUDGING, "Default for openai: low. 'off' sends none.")]
JudgeConcurrency = Annotated[int | None, in_panel(JUDGING, "Requests in flight. Default: 8.")]
Mismatched = Annotated[
    bool, in_panel(JUDGING, "Also judge against another recording's experts.", "--mismatched")
]


def sources(given: list[str] | None) -> str | dict[str, str] | None:
    """Read ``--data``: one source, or one for each benchmark as ``NAME=SRC``."""
    named = [entry.partition("=") for entry in given or ()]
    if all(name.isidentifier() and source for name, _, source in named) and not any(
        map(os.path.exists, given or ())
    ):
        return {name: source for name, _, source in named} or None
    if given and len(given) > 1:
        raise InputError("Give --data once, or once per benchmark as vocalgrad=SRC and so on.")
    return given[0] if given else None
