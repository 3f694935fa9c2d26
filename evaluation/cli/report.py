"""``vocaleval report`` and ``vocaleval app``."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from vocaleval._errors import InputError
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli.output import guarded, printable, show_json

_OUR_TITLE = b"<title>vocaleval report</title>"


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR", help="Folders of runs or audits.")],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    data: options.MovedData = None,
    no_audio: Annotated[bool, typer.Option("--no-audio", help="Leave all audio out.")] = False,
    all_audio: Annotated[
        bool,
        typer.Option("--all-audio", help="Also embed recordings that a benchmark does not ship."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write one page, which opens offline, with a leaderboard, plots and playable examples."""
    from vocaleval.evaluation.report import page
    from vocaleval.loaders.files import write_atomically

    with guarded():
        if no_audio and all_audio:
            raise InputError("--no-audio and --all-audio contradict each other. Drop one.")
        if out.is_dir():
            raise InputError(
                f"{out} is a folder. Give --out a file, such as {out / 'report.html'}."
            )
        is_page = out.suffix.lower() in (".html", ".htm")
        if out.exists() and not is_page and _OUR_TITLE not in out.read_bytes()[:2000]:
            raise InputError(f"{out} exists, and is not a page. Give --out a new FILE.html.")
        text = page.report(runs, options.sources(data), audio=not no_audio, all_audio=all_audio)
        write_atomically(out, content := text.encode("utf-8", "replace"))
    if as_json:
        show_json({"file": str(out), "bytes": len(content)})
    else:
        print(printable(f"Wrote {out} ({len(content) / 1e6:.1f} MB)."))


def app(
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[DIR]", help="Runs for the leaderboard.")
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
        from vocaleval.space.server import Settings, serve

        serve(Settings(runs or [], model, options.sources(data)), host, port)
