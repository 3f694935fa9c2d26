"""``vocaleval run``."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

import vocaleval
from vocaleval._errors import InputError
from vocaleval._util import launch
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, show_result, show_table, warn
from vocaleval.evaluation.core.options import (
    ModelSpec,
    RunOptions,
)
from vocaleval.evaluation.core.prices import format_cost
from vocaleval.evaluation.report.text import printable

Models = Annotated[
    list[str],
    typer.Option(
        "--model",
        metavar="SPEC",
        help=f"{get_args(ModelSpec)[1].help} For several, repeat it, or quote a pattern such as "
        "'out/checkpoint-*'.",
    ),
]


@options.with_options(RunOptions)
def run(
    tasks: options.Tasks,
    model: Models,
    data: options.Sources = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count requests and audio, and estimate the cost.")
    ] = False,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Ask a model a task's questions, and score its replies."""
    out, keywords["distributed"] = keywords["out"], True
    with guarded(resumable=out is not None):
        keywords = options.with_arguments(keywords)
        keywords["data"], is_first = options.sources(data), launch.rank() == 0
        _refuse_expanded_pattern(tasks)
        given = model[0] if len(model) == 1 else model
        if dry_run and not is_first:
            return
        found: Any = vocaleval.run(tasks, given, dry_run=dry_run, **keywords)
    if not is_first:
        return
    from vocaleval.evaluation.runs.several import is_several  # Too heavy for the help.

    by_model = found if is_several(given) else {"": found}
    if not dry_run:
        for position, result in enumerate(r for own in by_model.values() for r in own.values()):
            if not as_json:
                print(end="\n" if position else "")
                show_result(result)
            warn(*result.warnings)
        if out:
            print(f"Stored in {out}", file=sys.stderr)
    elif not as_json:
        for position, (name, estimates) in enumerate(by_model.items()):
            print(end="\n" if position else "")
            print(end=printable(name) + "\n" if name else "")
            _show_estimates(estimates)
    if as_json:
        show_json(_document(found))


def _refuse_expanded_pattern(tasks: list[str]) -> None:
    """A shell turns an unquoted pattern into one model, and further arguments."""
    for task in tasks:
        if any((Path(task) / name).is_file() for name in ("config.json", "adapter_config.json")):
            raise InputError(
                f"{task} is a model, and not a task. If the shell expanded a pattern, quote it, "
                "as in --model 'out/checkpoint-*'. Otherwise repeat --model for each model."
            )


def _document(found: Any) -> dict[str, Any]:
    if isinstance(found, dict):
        return {name: _document(value) for name, value in found.items()}
    return found.to_dict() if hasattr(found, "to_dict") else asdict(found)


def _show_estimates(estimates: dict[str, Any]) -> None:
    rows = [(name, e.requests, e.audio_minutes) for name, e in estimates.items()]
    rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    cells = [[name, f"{requests:,}", f"{minutes:,.1f}"] for name, requests, minutes in rows]
    columns = ["task", "requests", "minutes of audio"]
    if any(estimate.cost_note for estimate in estimates.values()):
        costs = [estimate.cost for estimate in estimates.values()]
        costs.append(None if None in costs else sum(costs))
        cells = [[*row, format_cost(cost)] for row, cost in zip(cells, costs, strict=True)]
        columns.append("estimated cost")
    show_table(columns, cells[:-1], cells[-1:])
    print("\nNothing was sent. Stored and shared replies, retries and a judge are not counted.")
    for name, estimate in estimates.items():
        if estimate.cost_note:
            print(f"{name}: {estimate.cost_note}")
