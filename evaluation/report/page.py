"""Gathering runs and experiments into one HTML page."""

import base64
import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vocaleval import __version__
from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.presentation import tables_of
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.display import Plot, Table
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.audit import REAL, audit_plot, audit_table
from vocaleval.evaluation.experiments.display import view_of
from vocaleval.evaluation.experiments.stored import Experiments
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.command import command_of, task_file_of
from vocaleval.evaluation.report.examples import Allowance, Examples, examples_of
from vocaleval.evaluation.report.leaderboard import Leaderboard, board_name, leaderboard, run_entry
from vocaleval.evaluation.report.plots import plots_of
from vocaleval.evaluation.runs.load import StoredRun, TaskRun, find_runs, stored_runs
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.tasks.registry import data_for
from vocaleval.loaders.files import write_atomically

_log = logging.getLogger("vocaleval")

# With the tables and plots, these keep a page under 20 MB.
_TEXT_BYTES, _AUDIO_BYTES = 7_000_000, 11_000_000
_OUR_TITLE = b"<title>vocaleval report</title>"


@dataclass(frozen=True)
class Section:
    """What the page shows of one task of one run."""

    anchor: str
    board: tuple[str, str]
    place: str
    link_text: str
    task: Task
    summary: Summary
    tables: list[Table]
    plots: list[Plot]
    examples: Examples | None
    command: str | None
    task_file: str | None


def contents_of(place: Path, data: Any, experiments: Experiments) -> list[StoredRun]:
    """Return a folder's runs, and add its experiments. An audit alone brings its real run."""
    if not experiments.add_folder(place):
        return stored_runs(place, data)
    audits = [path.parent for path in layout.find(place, layout.AUDIT)]
    return find_runs(place, data) or [run for a in audits for run in find_runs(a / REAL, data)]


def write_report(
    runs: Sequence[TaskRun],
    experiments: Experiments,
    out: Path,
    data: Any,
    *,
    audio: bool,
    all_audio: bool,
) -> None:
    """Write the page. ``data`` says where the runs' data is now, if it has moved."""
    if all_audio and not audio:
        raise InputError("--no-audio and --all-audio contradict each other. Drop one.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file, such as {out / 'report.html'}.")
    is_page = out.suffix.lower() in (".html", ".htm")
    if out.exists() and not is_page and _OUR_TITLE not in out.read_bytes()[:2000]:
        raise InputError(f"{out} exists, and is not a page. Give --out a new FILE.html.")

    count = max(1, len(runs))
    allowance = Allowance(_TEXT_BYTES // count, _AUDIO_BYTES // count if audio else 0, all_audio)
    sections = [_section(f"run-{n}", run, data, allowance) for n, run in enumerate(runs, 1)]
    script = html.asset("examples.js")
    page = html.render(
        "report.html",
        leaderboards=_leaderboards(sections),
        sections=sections,
        audits=[(a, audit_table(a), audit_plot(a)) for a in experiments.documents[layout.AUDIT]],
        probes=list(map(view_of, experiments.documents[layout.PROBE])),
        thresholds=list(map(view_of, experiments.documents[layout.THRESHOLDS])),
        credits=dict.fromkeys(filter(None, (section.task.info.credit for section in sections))),
        style=html.asset("parts.css") + html.asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    write_atomically(out, page.encode("utf-8", "replace"))


def _leaderboards(sections: Sequence[Section]) -> list[Leaderboard]:
    boards: dict[tuple[str, str], list[Section]] = {}
    for section in sections:
        boards.setdefault(section.board, []).append(section)
    return [
        leaderboard(board[0].task, [run_entry(s.summary, s.place, s.anchor) for s in board])
        for board in boards.values()
    ]


def _section(anchor: str, run: TaskRun, data: Any, allowance: Allowance) -> Section:
    task = run.task
    summary, scored = (run.summary, run) if isinstance(run, ScoredRun) else _read(run)
    folder = run.folder and run.folder.absolute()
    return Section(
        anchor,
        # Two of a user's own tasks may have one name, and nothing else in common.
        board=(board_name(task), run.data_fingerprint if task.info.definition else ""),
        place=str(run.folder or ""),
        link_text=f"{folder.parent.name}/{folder.name}" if folder else run.label,
        task=task,
        summary=summary,
        tables=tables_of(task.scorer, summary),
        plots=plots_of(task, summary, scored.scores if scored else None),
        examples=examples_of(scored, data_for(task, data), allowance) if scored else None,
        command=command_of(task, run.record, summary.details.get("judge")) if run.record else None,
        task_file=task_file_of(task) if run.record else None,
    )


def _read(run: StoredRun) -> tuple[Summary, ScoredRun | None]:
    """Score a stored run afresh. If its data is gone, take its stored summary alone."""
    try:
        scored = run.open()
    except (InputError, RunError) as error:
        if run.data is not None or not (run.folder / layout.RESULTS).is_file():
            raise
        _log.warning("%s is shown from its stored result, without examples. %s", run.folder, error)
        return run.stored_summary(), None
    return scored.summary, scored
