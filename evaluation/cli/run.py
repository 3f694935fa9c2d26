"""``vocaleval run``."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.options import in_panel
from vocaleval.evaluation.cli.output import guarded, show_json, show_result, show_table
from vocaleval.evaluation.ranks import launch

_DECODING = "Decoding (any of these is not official)"
_LOCAL = "Transformers models"
_HOSTED = "Hosted models"


def run(
    tasks: options.Tasks,
    model: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="A Hub id or folder; openai:, gemini:, modal: or oruk: and a model's name; "
            "baseline:majority, baseline:random or baseline:acoustic; or python:module:function.",
        ),
    ],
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
    as_json: options.Json = False,
    protocol: options.Protocol = None,
    prompts: options.Prompts = None,
    audio_dir: options.AudioDirs = None,
    answer: Annotated[
        str | None,
        in_panel(
            _DECODING,
            "'choices' takes the likeliest allowed answer, and adds AUC and calibration.",
            metavar="generate|choices",
        ),
    ] = None,
    max_new_tokens: Annotated[int | None, in_panel(_DECODING, "Token budget; no retry.")] = None,
    temperature: Annotated[float | None, in_panel(_DECODING, "Sample at this temperature.")] = None,
    top_p: Annotated[
        float | None, in_panel(_DECODING, "Sample from this much probability.")
    ] = None,
    seed: Annotated[int | None, in_panel(_DECODING, "Sample with this seed.")] = None,
    batch_size: Annotated[int | None, in_panel(_LOCAL, "Default: what memory allows.")] = None,
    fast_path: Annotated[
        bool, in_panel(_LOCAL, "Skip work that changes no logit.", "--fast-path/--no-fast-path")
    ] = True,
    dtype: Annotated[
        str | None, in_panel(_LOCAL, "float32, bfloat16 or float16. Default: the checkpoint's own.")
    ] = None,
    device_map: Annotated[str | None, in_panel(_LOCAL, "'auto' spreads a model over GPUs.")] = None,
    revision: Annotated[str | None, in_panel(_LOCAL, "The model's branch, tag or commit.")] = None,
    trust_remote_code: Annotated[
        bool, in_panel(_LOCAL, "Run code that comes with the checkpoint.", "--trust-remote-code")
    ] = False,
    label_map: Annotated[
        Path | None,
        in_panel(_LOCAL, "A classifier's labels to ours: JSON, or columns from and to."),
    ] = None,
    base_url: Annotated[str | None, in_panel(_HOSTED, "The server's address.")] = None,
    concurrency: Annotated[int | None, in_panel(_HOSTED, "Requests in flight. Default: 8.")] = None,
    audio_part: Annotated[
        str | None, in_panel(_HOSTED, "input_audio (default), audio_url or input_audio_uri.")
    ] = None,
    stream: Annotated[bool, in_panel(_HOSTED, "Ask for a streamed reply.", "--stream")] = False,
    reasoning_effort: Annotated[
        str | None, in_panel(_HOSTED, "Such as low or high; Gemini's thinking level.")
    ] = None,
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
