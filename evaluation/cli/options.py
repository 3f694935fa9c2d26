"""Arguments and options that several commands share.

An option in one of the groups below is a keyword of the Python function under the same name. A
command declares its groups with ``with_options``, and passes them on as ``**options``.
"""

import ast
import inspect
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import typer

from vocaleval._errors import InputError, unknown_name
from vocaleval.evaluation.core import controls
from vocaleval.evaluation.core.options import flag

Command = TypeVar("Command", bound=Callable[..., None])

_TASKS = (
    "vocalgrad, vocalaffect, vocalcoach-top3, -segment, -pairwise, -score or -claims, or your own "
    "task's YAML file"
)
_SOURCE = "A folder, or a Hub dataset as owner/name@revision. Default: the task's own data."
_GRAD, _COACH = "VocalGrad", "VocalCoachBench"
_DECODING = "Decoding (any of these is not official)"
_REQUEST = "The request (any of these is not official)"
_LOCAL, _HOSTED = "Transformers models", "Hosted models"
_JUDGE = "The judge of vocalcoach-claims"


def _option(
    kind: Any, panel: str | None, text: str, metavar: str | None = None, name: str | None = None
) -> Any:
    """Declare an option under a heading of the help. Unless it is a flag, it may be left out."""
    declared = typer.Option(
        *filter(None, [name]), help=text, metavar=metavar, rich_help_panel=panel
    )
    return Annotated[kind if kind is bool else kind | None, declared]


Task = Annotated[str, typer.Argument(metavar="TASK", help=f"{_TASKS}.")]
Tasks = Annotated[
    list[str],
    typer.Argument(metavar="TASK", help=f"{_TASKS}; vocalcoach for its five tasks; or all."),
]
Model = Annotated[
    str,
    typer.Option(
        metavar="SPEC",
        help="A Hub id or folder; openai:, gemini:, modal: or oruk: and a model's name; "
        "baseline:majority, baseline:random or baseline:acoustic; or python:module:function.",
    ),
]
Data = Annotated[str | None, typer.Option("--data", metavar="SRC", help=_SOURCE)]
Sources = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="SRC",
        help=f"{_SOURCE} For several benchmarks, repeat it as vocalgrad=SRC and so on.",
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
Categories = Annotated[
    list[str] | None,
    typer.Option("--category", metavar="NAME", help="Take only this category. May be repeated."),
]
Limit = Annotated[
    int | None,
    typer.Option("--limit", metavar="N", min=1, help="Take a sample of N items."),
]
_TABLE_FORMATS = ("table", "markdown", "csv", "latex")
TableFormat = Annotated[
    str, typer.Option("--format", metavar="|".join(_TABLE_FORMATS), help="Of the table.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, not a table.")]

INTERVAL = {
    "interval": _option(
        str, _GRAD, "'clip' gives the authors' interval, which ignores speakers.", "cluster|clip"
    )
}
VARIANT = {
    "variant": _option(
        str,
        _GRAD,
        "order-swap, audio-reference, audio-first, paraphrases, ternary, variation-detection, "
        "cross-attribute, few-shot, source-bias or beep.",
        "NAME",
    )
}
EXAMPLES = {"examples": _option(Path, _GRAD, "The generated set that few-shot draws from.", "DIR")}
PROTOCOL = {"protocol": _option(str, _COACH, "main (default) or simple.")}
AUDIO_DIR = {
    "audio_dir": _option(
        list[Path], None, "Recordings that the release lacks, by file name. May be repeated.", "DIR"
    )
}
PROMPTS = {
    "prompts": _option(
        str,
        _COACH,
        "The authors' prompts, downloaded or from a folder. Default: our own wording.",
        "official|DIR",
    )
}
FORMAT = {
    "format": _option(
        str,
        _COACH,
        "Default: predictions if the rows have the task's prediction key.",
        "raw|predictions",
    )
}
DECODING = {
    "answer": _option(
        str,
        _DECODING,
        "'choices' takes the likeliest allowed answer, and adds AUC and calibration.",
        "generate|choices",
    ),
    "max_new_tokens": _option(int, _DECODING, "Token budget, with any reasoning; no retry."),
}
SAMPLING = {
    "temperature": _option(float, _DECODING, "Sample at this temperature."),
    "top_p": _option(float, _DECODING, "Sample from this much probability."),
    "seed": _option(int, _DECODING, "Sample with this seed."),
}
MODEL = {
    "batch_size": _option(int, _LOCAL, "Default: what memory allows."),
    "fast_path": _option(
        bool,
        _LOCAL,
        "Skip needless work. Only rounding differs.",
        name="--fast-path/--no-fast-path",
    ),
    "dtype": _option(str, _LOCAL, "float32, bfloat16 or float16. Default: the checkpoint's own."),
    "device_map": _option(str, _LOCAL, "'auto' spreads a model over GPUs."),
    "revision": _option(str, _LOCAL, "The model's branch, tag or commit."),
    "trust_remote_code": _option(
        bool, _LOCAL, "Run code that comes with the checkpoint.", name="--trust-remote-code"
    ),
    "label_map": _option(
        Path, _LOCAL, "A classifier's labels to the task's: JSON, or columns from and to."
    ),
    "base_url": _option(str, _HOSTED, "The server's address."),
    "concurrency": _option(int, _HOSTED, "Requests in flight. Default: 8."),
    "audio_part": _option(str, _HOSTED, "input_audio (default), audio_url or input_audio_uri."),
    "stream": _option(bool, _HOSTED, "Ask for a streamed reply.", name="--stream"),
    "reasoning_effort": _option(str, _HOSTED, "Such as low or high; Gemini's thinking level."),
}
PARTIAL = {
    "partial": _option(bool, None, "Leave out the items that get no reply.", name="--partial")
}
ACCEPT_CHANGES = {
    "accept_changes": _option(
        bool,
        None,
        "Use a function's or a server's stored replies without checking them.",
        name="--accept-changes",
    )
}
CONTROLS = {
    **PARTIAL,
    "name": _option(str, None, "What results call the model. Default: its spec.", "NAME"),
    **ACCEPT_CHANGES,
    "prompt_template": _option(
        str,
        _REQUEST,
        "Replace the instruction. It may use {prompt}, {choices} and VocalGrad's {attribute}.",
        "TEXT|FILE",
    ),
    "system_prompt": _option(str, _REQUEST, "Send this system prompt.", "TEXT|FILE"),
    **{
        option: _option(list[str], panel, f"{text} May be repeated.", "KEY=VALUE", flag(option))
        for option, panel, text in (
            ("chat_template_args", _REQUEST, "Such as enable_thinking=false."),
            ("generation_args", _REQUEST, "For generate, or for a hosted model's request."),
            ("model_args", _LOCAL, "For from_pretrained, or for a plug-in."),
        )
    },
}
JUDGE_URL = {"judge_url": _option(str, _JUDGE, "The judge's server.", "URL")}
JUDGE = {
    "judge": _option(str, _JUDGE, "Any text model, named as for run's --model.", "SPEC"),
    **JUDGE_URL,
    "judge_max_tokens": _option(int, _JUDGE, "Replace the official token budgets."),
    "judge_reasoning_effort": _option(str, _JUDGE, "Default for openai: low. 'off' sends none."),
    "judge_concurrency": _option(int, _JUDGE, "Requests in flight. Default: 8."),
    "judge_prompts": _option(
        str, _JUDGE, "The authors' wording: downloaded, or from their jobs.", "official|FILE"
    ),
    "mismatched": _option(
        bool, _JUDGE, "Also judge against another recording's experts.", name="--mismatched"
    ),
}
VERDICTS = {
    "out": _option(
        Path, _JUDGE, "Keep verdicts here. Default: the run's folder, or FILE.judged.", "DIR"
    ),
    "jobs": _option(Path, _JUDGE, "The authors' jobs, unless FILE is that.", "FILE"),
    "outcomes": _option(Path, _JUDGE, "The authors' outcomes, to replay.", "FILE"),
}


def with_options(*groups: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Add groups of options to a command's signature, in place of its ``**options``."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for group in groups:
            for name, annotation in group.items():
                default = name == "fast_path" if get_args(annotation)[0] is bool else None
                keyword = inspect.Parameter.KEYWORD_ONLY
                parameters.append(
                    inspect.Parameter(name, keyword, default=default, annotation=annotation)
                )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def with_arguments(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Turn each repeated ``KEY=VALUE`` option into a dict."""
    return {**keywords, **{name: _arguments(name, keywords[name]) for name in controls.CONTROLS}}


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
