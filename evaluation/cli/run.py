"""``vocaleval run``."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import model_options as of_model
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.model_options import DECODING
from vocaleval.evaluation.cli.options import in_panel
from vocaleval.evaluation.cli.output import guarded, show_json, show_result, show_table
from vocaleval.loaders import launch


def run(
    tasks: options.Tasks,
    model: of_model.Model,
    data: options.Sources = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Store the run here. Repeat the command to resume it."),
    ] = None,
    limit: options.Limit = None,
    category: options.Categories = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count requests and minutes of audio; send nothing.")
    ] = False,
    interval: options.Interval = None,
    as_json: options.Json = False,
    variant: options.Variant = None,
    examples: options.Examples = None,
    protocol: options.Protocol = None,
    prompts: options.Prompts = None,
    audio_dir: options.AudioDirs = None,
    answer: of_model.Answer = None,
    max_new_tokens: of_model.MaxNewTokens = None,
    temperature: Annotated[float | None, in_panel(DECODING, "Sample at this temperature.")] = None,
    top_p: Annotated[float | None, in_panel(DECODING, "Sample from this much probability.")] = None,
    seed: Annotated[int | None, in_panel(DECODING, "Sample with this seed.")] = None,
    batch_size: of_model.BatchSize = None,
    fast_path: of_model.FastPath = True,
    dtype: of_model.Dtype = None,
    device_map: of_model.DeviceMap = None,
    revision: of_model.Revision = None,
    trust_remote_code: of_model.TrustRemoteCode = False,
    label_map: of_model.LabelMap = None,
    base_url: of_model.BaseUrl = None,
    concurrency: of_model.Concurrency = None,
    audio_part: of_model.AudioPart = None,
    stream: of_model.Stream = False,
    reasoning_effort: of_model.ReasoningEffort = None,
    judge: options.Judge = None,
    judge_url: options.JudgeUrl = None,
    judge_max_tokens: options.JudgeMaxTokens = None,
    judge_reasoning_effort: options.JudgeEffort = None,
    judge_concurrency: options.JudgeConcurrency = None,
    mismatched: options.Mismatched = False,
) -> None:
    """Ask a model a benchmark's questions, and score its replies."""
    # Every other option is a keyword of vocaleval.run under the same name.
    keywords: dict[str, Any] = {
        name: value for name, value in locals().items() if name not in ("tasks", "data", "as_json")
    }
    with guarded(resumable=out is not None):
        is_alone, is_first = launch.world_size() == 1, launch.rank() == 0
        if out is None and is_alone and not dry_run:
            print("Nothing will be stored. Pass --out DIR to keep the replies.", file=sys.stderr)
        if dry_run and not is_first:
            return
        results = vocaleval.run(tasks, data=options.sources(data), distributed=True, **keywords)
    if not is_first:
        return
    if dry_run:
        _show_estimates(results, as_json)
        return
    for position, result in enumerate(results.values()):
        if position and not as_json:
            print()
        show_result(result, table=not as_json)
    if out:
        print(f"Stored in {out}", file=sys.stderr)
    if as_json:
        show_json({name: result.to_dict() for name, result in results.items()})


def _show_estimates(estimates: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json({name: asdict(estimate) for name, estimate in estimates.items()})
        return
    rows = [(name, e.requests, e.audio_minutes) for name, e in estimates.items()]
    rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    cells = [[name, f"{requests:,}", f"{minutes:,.1f}"] for name, requests, minutes in rows]
    show_table(["task", "requests", "minutes of audio"], cells[:-1], cells[-1:])
    print("\nNothing was sent. Stored and shared replies, retries and a judge are not counted.")
