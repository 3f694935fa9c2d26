"""``vocaleval probe`` and ``vocaleval threshold``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import vocaleval
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_findings, show_json, warn

_Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Store the work here. Repeat the command to resume it."),
]
_CLASSIFIER_AND_HOSTED = (
    *("label_map", "base_url", "concurrency", "audio_part", "stream", "reasoning_effort"),
)
_LOCAL_MODEL = {k: v for k, v in options.MODEL.items() if k not in _CLASSIFIER_AND_HOSTED}


@options.with_options(options.DECODING, options.CONTROLS, _LOCAL_MODEL)
def probe(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="vocalgrad, vocalaffect or a task's YAML file.")
    ],
    model: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="The Hub id or folder of an audio language model, or of a bare encoder such as "
            "openai/whisper-tiny.",
        ),
    ],
    data: options.Data = None,
    train_data: Annotated[
        str | None,
        typer.Option(metavar="SRC", help="Train on these other speakers. Default: cross-validate."),
    ] = None,
    out: _Out = None,
    limit: options.Limit = None,
    category: options.Categories = None,
    recipe: Annotated[
        str, typer.Option(metavar="logistic|authors", help="How each probe is fitted.")
    ] = "logistic",
    segments: Annotated[
        int, typer.Option(metavar="N", min=1, help="Pool each layer into N stretches of time.")
    ] = 16,
    seed: Annotated[int, typer.Option(min=0, help="Shuffles the labels of the control.")] = 0,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """Where is the information lost? Fit linear probes along the model."""
    keywords |= {"data": data, "train_data": train_data, "out": out, "limit": limit}
    keywords |= {"category": category, "recipe": recipe, "segments": segments, "seed": seed}
    with guarded(resumable=out is not None):
        found = vocaleval.probe(task, model, **options.with_arguments(keywords))
    _show(found, as_json)


@options.with_options(options.DECODING, options.CONTROLS, options.MODEL)
def threshold(
    model: options.Model,
    speech: Annotated[
        Path, typer.Option(metavar="DIR", help="Recordings, of five speakers or more.")
    ],
    category: options.Categories = None,
    trials: Annotated[
        int, typer.Option(metavar="N", help="The clips to play for each category, 24 or more.")
    ] = 240,
    out: _Out = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the order of the trials.")] = 0,
    metadata: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each file's speaker. Default: from the file's name."),
    ] = None,
    as_json: options.Json = False,
    **keywords: Any,
) -> None:
    """How large must a change be? Find the least that the model gets right 75% of the time."""
    keywords |= {"category": category, "trials": trials, "out": out, "seed": seed}
    with guarded(resumable=out is not None):
        arguments = options.with_arguments(keywords)
        found = vocaleval.threshold(model, speech, metadata=metadata, **arguments)
    _show(found, as_json)


def _show(found: Any, as_json: bool) -> None:
    if as_json:
        show_json(found.to_dict())
    else:
        show_findings(found)
    warn(*found.warnings)
