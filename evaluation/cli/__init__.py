"""The command line. Commands import their work when they run, so that help is instant."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import vocaleval
from vocaleval._errors import InputError
from vocaleval.evaluation.cli import data as data_commands
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json, show_result

app = typer.Typer(
    help="Does an audio language model hear the human voice?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"vocaleval {vocaleval.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    speech: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your own speech, instead of synthetic.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the set and the runs here.")
    ] = None,
) -> None:
    """Generate a small set, and score a baseline and a small audio-LM on it."""
    from vocaleval.evaluation.cli.demo import run_demo

    with guarded(resumable=out is not None, quiet_stdout=False):
        run_demo(speech, out)


def _decoding(text: str) -> object:
    return typer.Option(help=text, rich_help_panel="Decoding (any of these is not official)")


def _loading(text: str, *names: str) -> object:
    return typer.Option(*names, help=text, rich_help_panel="Transformers models")


@app.command()
def run(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK", help="vocalgrad, or all.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="SPEC",
            help="A Hub id or folder, baseline:acoustic, baseline:majority, baseline:random "
            "or python:module:function.",
        ),
    ],
    data: options.Data = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Store the run here. Repeat the command to resume it."),
    ] = None,
    limit: options.Limit = None,
    category: options.Categories = None,
    as_json: options.Json = False,
    max_new_tokens: Annotated[int | None, _decoding("Token budget; turns the retry off.")] = None,
    temperature: Annotated[float | None, _decoding("Sample at this temperature.")] = None,
    top_p: Annotated[float | None, _decoding("Sample from this share of probability.")] = None,
    seed: Annotated[int | None, _decoding("Sample with this seed.")] = None,
    batch_size: Annotated[int | None, _loading("Default: 8 on a CPU, otherwise 16.")] = None,
    dtype: Annotated[
        str | None, _loading("float32, bfloat16 or float16. Default: the checkpoint's own.")
    ] = None,
    device_map: Annotated[str | None, _loading("'auto' spreads a model over GPUs.")] = None,
    revision: Annotated[str | None, _loading("The model's branch, tag or commit.")] = None,
    trust_remote_code: Annotated[
        bool, _loading("Run code that comes with the checkpoint.", "--trust-remote-code")
    ] = False,
) -> None:
    """Ask a model a benchmark's questions, and score its replies."""
    with guarded(resumable=out is not None):
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise InputError(
                "A run takes one process. Use `accelerate launch --num_processes 1`, with "
                "--device-map auto if the model needs several GPUs."
            )
        if out is None:
            print("Nothing will be stored. Pass --out DIR to keep the replies.", file=sys.stderr)
        results = vocaleval.run(
            tasks,
            model,
            data=data,
            out=out,
            limit=limit,
            category=category,
            batch_size=batch_size,
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            top_p=top_p,
            seed=seed,
            dtype=dtype,
            device_map=device_map,
            revision=revision,
            trust_remote_code=trust_remote_code,
        )
    for result in results.values():
        show_result(result, table=not as_json)
        if out:
            print(f"Stored in {out / result.task}", file=sys.stderr)
    if as_json:
        show_json({name: result.to_dict() for name, result in results.items()})


@app.command()
def score(
    task: options.Task,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Our rows or run folder, the authors' outputs, or CSV."
        ),
    ],
    data: options.Data = None,
    category: options.Categories = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Score only the rows present. Not official.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Score stored replies, with no model and no audio."""
    with guarded():
        result = vocaleval.score(task, file, data, category=category, partial=partial)
    show_result(result, table=not as_json)
    if as_json:
        show_json(result.to_dict())


app.add_typer(data_commands.app, name="data")


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A job's locale may be ASCII.
    app(prog_name="vocaleval")
