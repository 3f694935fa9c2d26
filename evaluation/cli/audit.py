"""``vocaleval audit``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, show_table, warn
from vocaleval.evaluation.report.text import printable


@options.with_options(
    *(options.AUDIO_DIR, options.PROTOCOL, options.PROMPTS, options.DECODING),
    *(options.CONTROLS, options.MODEL),
)
def audit(
    task: options.Task,
    model: options.Model,
    data: options.Data = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Store the audit here. Repeat the command to resume it."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=2, help="The size of the sample.")] = 216,
    category: options.Categories = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides whose audio each item is given.")] = 0,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Does the model listen? Ask again with silence, with other audio, and in the other order."""
    from vocaleval.evaluation.experiments.audit import audit_table
    from vocaleval.evaluation.result import run_of

    keywords |= {"data": data, "out": out, "limit": limit, "category": category, "seed": seed}
    with guarded(resumable=out is not None):
        found = vocaleval.audit(task, model, **options.with_arguments(keywords))
    if as_json:
        show_json(found.to_dict())
    else:
        table, noun = audit_table(found.to_dict()), run_of(found).task.info.noun
        print(printable(f"{found.task}: {found.model}, on {found.items:,} {noun}"), end="\n\n")
        show_table(table.columns, *table.sections)
        print(f"\n{table.note}")
    warn(*found.warnings)
