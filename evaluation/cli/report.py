"""``vocaleval report`` and ``vocaleval app``."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

import vocaleval
from vocaleval._errors import InputError
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, show_json
from vocaleval.evaluation.report.text import printable


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="DIR", help="Folders of runs, audits, probes or thresholds."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="The page to write.")
    ] = None,
    figures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write every plot here as PDF and SVG, with a CSV."),
    ] = None,
    data: options.MovedSets = None,
    no_audio: Annotated[bool, typer.Option("--no-audio", help="Leave all audio out.")] = False,
    all_audio: Annotated[
        bool,
        typer.Option("--all-audio", help="Also embed recordings that a benchmark does not ship."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write one page, which opens offline, with leaderboards, plots and playable examples."""
    with guarded():
        page = vocaleval.report(
            runs,
            out,
            data=options.places(data),
            audio=not no_audio,
            all_audio=all_audio,
            figures=figures,
        )
    size = page.stat().st_size if out else 0
    if as_json:
        show_json({"file": out and str(out), "bytes": size, "figures": figures and str(figures)})
    elif out:
        print(printable(f"Wrote {out} ({size / 1e6:.1f} MB)."))


def app(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]", help="Runs, probes and thresholds to show."),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="SPEC", help="What answers about a visitor's voice.")
    ] = "baseline:acoustic",
    data: options.Sources = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 7860, or the next free.")
    ] = None,
) -> None:
    """Start the Space here: listen, try your voice, score a file, see the leaderboard."""
    with guarded(quiet_stdout=False):
        if importlib.util.find_spec("gradio") is None:
            raise InputError('The app needs Gradio. Run: pip install "gradio>=6.34,<7"')
        # The app is a layer above the command line, so it is found by name.
        server = importlib.import_module("vocaleval.space.server")
        server.serve(server.AppSettings(runs or [], model, options.sources(data)), host, port)
