"""``vocaleval run``."""

import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval._util import launch
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, show_result, show_table, warn
from vocaleval.evaluation.core.options import (
    ModelSpec,
    RunOptions,
)
from vocaleval.evaluation.core.prices import format_cost


@options.with_options(RunOptions)
def run(
    tasks: options.Tasks,
    model: ModelSpec,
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
        if dry_run:
            estimates = vocaleval.run(tasks, model, dry_run=True, **keywords) if is_first else {}
        else:
            results = vocaleval.run(tasks, model, **keywords)
    if not is_first:
        return
    if dry_run:
        _show_estimates(estimates, as_json)
        return
    for position, result in enumerate(results.values()):
        if not as_json:
            print(end="\n" if position else "")
            show_result(result)
        warn(*result.warnings)
    if out:
        print(f"Stored in {out}", file=sys.stderr)
    if as_json:
        show_json(results.to_dict())


def _show_estimates(estimates: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json({name: asdict(estimate) for name, estimate in estimates.items()})
        return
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
