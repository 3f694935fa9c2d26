"""The command line. Commands import their work when they run, so that help is instant."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

import vocaleval
from vocaleval.evaluation.cli import data as data_commands
from vocaleval.evaluation.cli import judge as judge_commands
from vocaleval.evaluation.cli import options
from vocaleval.evaluation.cli import publish as publish_commands
from vocaleval.evaluation.cli import report as report_commands
from vocaleval.evaluation.cli.compare import compare
from vocaleval.evaluation.cli.experiments import command_for
from vocaleval.evaluation.cli.leaderboard import leaderboard
from vocaleval.evaluation.cli.listen import listen
from vocaleval.evaluation.cli.output import guarded, reserve_stdout_for_json, show_json
from vocaleval.evaluation.cli.parsing import Commands
from vocaleval.evaluation.cli.run import run
from vocaleval.evaluation.cli.score import score
from vocaleval.evaluation.experiments.registry import EXPERIMENTS
from vocaleval.evaluation.report.text import printable

app = typer.Typer(
    cls=Commands,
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
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Keep the clips, the runs and report.html here. Without it, only the report is "
            "kept, as vocaleval-demo.html.",
        ),
    ] = None,
    clips_only: Annotated[
        bool, typer.Option("--clips-only", help="Only generate the clips. Nothing is downloaded.")
    ] = False,
) -> None:
    """Score three models on generated clips, probe their encoder, and write a report."""
    from vocaleval.evaluation.cli.demo import run_demo, write_clips

    with guarded(resumable=out is not None, quiet_stdout=False):
        if clips_only:
            write_clips(speech, out)
        else:
            run_demo(speech, out)


app.command()(run)
app.command()(score)
app.command()(compare)
for experiment in EXPERIMENTS.values():
    app.command()(command_for(experiment.function))
app.command()(listen)
app.command()(leaderboard)
app.command()(report_commands.report)
app.command()(report_commands.app)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")],
    data: options.MovedData = None,
    as_json: options.Json = False,
) -> None:
    """Write a run in each benchmark's own formats, for its authors' tools."""
    from vocaleval.evaluation.runs.export import export_runs

    with guarded():
        paths = [str(path) for path in export_runs(folder, out, options.sources(data))]
    if as_json:
        show_json({"files": paths})
    else:
        print("\n".join(map(printable, paths)))


app.add_typer(data_commands.app, name="data")
app.add_typer(judge_commands.app, name="judge")
app.add_typer(publish_commands.app, name="publish")


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A job's locale may be ASCII.
        if "--json" in sys.argv and {"-h", "--help"}.isdisjoint(sys.argv):
            reserve_stdout_for_json()
    app(prog_name="vocaleval")
