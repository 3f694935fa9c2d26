"""Runs and experiments as one HTML page."""

import base64
import hashlib
from collections.abc import Sequence
from functools import partial
from itertools import permutations
from pathlib import Path

from vocaleval import __version__
from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.files import write_atomically
from vocaleval.evaluation.models import baselines
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.audio import add_audio
from vocaleval.evaluation.report.boards.board import Board
from vocaleval.evaluation.report.contents import Contents
from vocaleval.evaluation.report.curves import earlier_steps, step_plots
from vocaleval.evaluation.report.examples import examples_of, twins_of
from vocaleval.evaluation.report.search import share_text
from vocaleval.evaluation.runs.load import TaskRun

# Replies may take this much of a page. Audio gets whatever is then left.
_PAGE_BYTES, _TEXT_BYTES = 19_900_000, 7_000_000
_OUR_TITLE = b"<title>vocaleval report</title>"


def require_page(out: Path) -> None:
    """Refuse to write over anything but a page."""
    if out.is_dir():
        example = out / "report.html"
        raise InputError(f"{out} is a folder. Give {option('out')} a file, such as {example}.")
    is_page = out.suffix.lower() in (".html", ".htm")
    if out.exists() and not is_page and _OUR_TITLE not in out.read_bytes()[:2000]:
        raise InputError(f"{out} exists, and is not a page. Give {option('out')} a new FILE.html.")


def write_page(
    contents: Contents, boards: Sequence[Board], out: Path, *, audio: bool, all_audio: bool
) -> None:
    """Write the page, with the runs in the order of the leaderboards."""
    on_curves = earlier_steps(boards)
    runs = [*dict.fromkeys(run for board in boards for run in board.runs if run not in on_curves)]
    anchors = {run: f"run-{number}" for number, run in enumerate(runs, 1)}
    describe = partial(examples_of, sampled=set(), all_audio=all_audio)
    examples = {anchors[run]: describe(run.scored, run.data) for run in runs if run.scored}
    twins = {
        (topic.name, at): (report.twins.versions, found)
        for topic, reports in contents.experiments.items()
        for at, report in enumerate(reports)
        if audio and report.twins and (found := twins_of(report.twins))
    }
    rivals: dict[TaskRun, dict[str, TaskRun]] = {run: {} for run in runs}
    for board in boards:
        shown = [run for run in board.runs if anchors.get(run) in examples]
        for run, other in permutations(shown, 2):
            rivals[run][anchors[other]] = other
    tasks = [*(run.task for run in runs), *(found.run.task for _, found in twins.values())]
    script = html.asset("parts.js") + html.asset("examples.js")
    render = partial(
        html.render,
        "report.html",
        boards=boards,
        curves=[(board, plots) for board in boards if (plots := step_plots(board))],
        anchors=anchors,
        baselines=baselines.MEANINGS,
        examples=examples,
        rivals=rivals,
        search=share_text(examples, _TEXT_BYTES).document(),
        about=contents.about,
        notes=contents.notes,
        experiments=contents.experiments,
        twins=twins,
        credits=dict.fromkeys(filter(None, (task.info.credit for task in tasks))),
        bibliography=contents.bibliography,
        all_audio=all_audio,
        style=html.asset("parts.css") + html.asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    page = render().encode("utf-8", "replace")
    if audio:
        playing = [*(found for _, found in twins.values()), *examples.values()]
        add_audio(playing, _PAGE_BYTES - len(page), all_audio=all_audio)
        page = render().encode("utf-8", "replace")
    write_atomically(out, page)
