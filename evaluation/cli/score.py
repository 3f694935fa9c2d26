"""``vocaleval score``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.options import JUDGING, in_panel
from vocaleval.evaluation.cli.output import guarded, show_json, show_leaderboard, show_result


def score(
    task: options.Task,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="Our rows or run folder, the authors' files, or CSV."),
    ],
    data: options.Data = None,
    category: options.Categories = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Score only the rows present. Not official.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score one model of a file with several.")
    ] = None,
    variant: options.Variant = None,
    protocol: options.Protocol = None,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="raw|predictions",
            help="Default: predictions if the rows have the task's prediction key.",
            rich_help_panel="VocalCoachBench",
        ),
    ] = None,
    interval: options.Interval = None,
    as_json: options.Json = False,
    judge: options.Judge = None,
    judge_url: options.JudgeUrl = None,
    judge_max_tokens: options.JudgeMaxTokens = None,
    judge_reasoning_effort: options.JudgeEffort = None,
    judge_concurrency: options.JudgeConcurrency = None,
    mismatched: options.Mismatched = False,
    out: Annotated[
        Path | None,
        in_panel(
            JUDGING, "Keep verdicts here. Default: the run's folder, or FILE.judged.", metavar="DIR"
        ),
    ] = None,
    jobs: Annotated[
        Path | None, in_panel(JUDGING, "The authors' jobs, unless FILE is that.", metavar="FILE")
    ] = None,
    outcomes: Annotated[
        Path | None, in_panel(JUDGING, "The authors' outcomes, to replay.", metavar="FILE")
    ] = None,
) -> None:
    """Score stored replies, with no model and no audio."""
    # Every other option is a keyword of vocaleval.score under the same name.
    keywords: dict[str, Any] = {k: value for k, value in locals().items() if k != "as_json"}
    with guarded(resumable=judge is not None):
        scored = vocaleval.score(**keywords)
    if isinstance(scored, dict):
        show_leaderboard(list(scored.values()), as_json)
        return
    show_result(scored, table=not as_json)
    if as_json:
        show_json(scored.to_dict())
