"""The Score tab: a file of replies in, and its tables and plots out."""

import shutil
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import gradio as gr

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.presentation import tables_of
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.leaderboard import leaderboard, run_entry
from vocaleval.evaluation.report.plots import plots_of
from vocaleval.evaluation.runs import predictions
from vocaleval.evaluation.tasks.registry import data_for, get_tasks
from vocaleval.loaders.lines import binary_format
from vocaleval.loaders.tables import read_table
from vocaleval.space.guard import KEPT_SECONDS, MAX_UPLOAD_BYTES

_MAX_MODELS = 30
_HELP = (
    "JSON Lines, JSON, CSV, xlsx or Parquet with `id` and `response`, or a file in the benchmark's "
    f"own format. It may be gzipped, and unpack to {MAX_UPLOAD_BYTES // 10**6} MB. It is deleted "
    f"after about {KEPT_SECONDS // 60} minutes. Open-ended coaching is not judged here."
)


def tab(data: Any) -> None:
    """Lay the tab out."""
    with gr.Row():
        with gr.Column():
            task = gr.Dropdown(list(_tasks()), label="Task", filterable=False)
            partial_only = gr.Checkbox(label="Score only the rows that are present")
            gr.Markdown(_HELP)
        with gr.Column():
            upload = gr.File(label="Replies", height=160)
    button, result = gr.Button("Score the file", variant="primary"), gr.HTML(elem_id="score-result")
    button.click(partial(_score, data), [task, upload, partial_only], result, api_name="score")


@cache
def _tasks() -> dict[str, Task]:
    """Return the built-in tasks. A visitor can name no other, and so no file."""
    return {task.name: task for task in get_tasks("all")}


def _score(data: Any, name: str, upload: str | None, only_present: bool) -> str:
    if not (name in _tasks() and upload and Path(upload).is_file()):
        return html.part("notice", "Choose a task, and upload a file.", "wrong")
    # One source is VocalGrad's, which the Listen tab plays.
    task = _tasks()[name]
    source = data_for(task, data if isinstance(data, dict) else {"vocalgrad": data})
    with tempfile.TemporaryDirectory() as folder:
        # Alone and under a fixed name, it cannot pass for part of a run's folder.
        path = Path(shutil.copyfile(upload, Path(folder, "upload")))
        try:
            return _shown(task, path, source, only_present)
        except (InputError, RunError) as error:
            text = str(error).replace(str(path), Path(upload).name)
            if source and Path(source).is_dir():
                text = text.replace(str(Path(source).resolve()), "the app's data")
            return html.part("notice", text, "wrong")


def _shown(task: Task, path: Path, data: Any, only_present: bool) -> str:
    with path.open("rb") as file:
        if binary_format(file.read(4)):  # A small upload can unpack into gigabytes.
            read_table(path, task.formats.columns, most_bytes=MAX_UPLOAD_BYTES)
    runs = predictions.read_predictions(task, path, None, data)
    if len(runs) > _MAX_MODELS:
        raise InputError(f"{path} has over {_MAX_MODELS} models. Split it.")
    entries, parts = [], []
    for run in map(predictions.only_present, runs) if only_present else runs:
        summary = run.summary
        tables, plots = tables_of(task.scorer, summary), plots_of(task, summary, run.scores)
        entries.append(run_entry(summary, "your file"))
        parts.append(html.part("heading", summary.model or "Your file"))
        parts.append(html.part("scores", summary, tables, plots))
    return "".join([*parts, html.part("leaderboard", leaderboard(task, entries))])
