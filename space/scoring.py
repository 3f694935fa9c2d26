"""The Score tab: a file of replies in, and its tables and plots out."""

import random
import shutil
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import gradio as gr

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.boards.build import boards_of
from vocaleval.evaluation.report.media import data_address
from vocaleval.evaluation.report.names import with_names
from vocaleval.evaluation.report.runs import report_of
from vocaleval.evaluation.runs import rescoring
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.tasks.registry import data_for, get_tasks
from vocaleval.loaders.tables import binary_format, csv_bytes, read_table
from vocaleval.space.controls import choice, lead_to
from vocaleval.space.guard import KEPT_SECONDS, MAX_UPLOAD_BYTES

_MAX_MODELS = 30
_EXAMPLE = "example.csv"
_HELP = (
    "JSON Lines, JSON, CSV, xlsx or Parquet with `id` and `response`, or a file in the benchmark's "
    f"own format. It may be gzipped, and unpack to {MAX_UPLOAD_BYTES // 10**6} MB. It is deleted "
    f"after about {KEPT_SECONDS // 60} minutes. Open-ended coaching is not judged here. "
    "The messages are those of the command `vocaleval score`, and may name its options."
)


def tab(data: Any) -> None:
    """Lay the tab out."""
    gr.Markdown(
        "## Score a model's replies\n\nIf you have put a benchmark's questions to a model, upload "
        "its replies here. They are scored by the benchmark's own rules."
    )
    with gr.Row():
        with gr.Column():
            names = [(f"{task.info.title} ({name})", name) for name, task in _tasks().items()]
            task = choice("Task", names)
            partial_only = gr.Checkbox(
                label="--partial: score only the rows that are present",
                info="Otherwise a clip with no row counts as wrong.",
            )
            gr.Markdown(_HELP)
        with gr.Column():
            upload = gr.File(label="Replies", height=160)
    with gr.Row():
        button = gr.Button("Score the file", variant="primary")
        example = gr.Button("No replies? Score an example", min_width=260)
    result = gr.HTML(elem_id="score-result")
    lead_to(
        "#score-result",
        button.click(partial(_score, data), [task, upload, partial_only], result, api_name="score"),
        example.click(partial(_score_example, data), None, result, api_visibility="private"),
    )


@cache
def _tasks() -> dict[str, Task]:
    """Return the built-in tasks. A visitor can name no other, and so no file."""
    return {task.name: task for task in get_tasks("all")}


def _score(data: Any, name: str, upload: str | None, only_present: bool) -> str:
    if not (name in _tasks() and upload and Path(upload).is_file()):
        return html.part("notice", "Choose a task, and upload a file.", "wrong")
    task = _tasks()[name]
    source = _source(task, data)
    with tempfile.TemporaryDirectory() as folder:
        # Alone and under a fixed name, it cannot pass for part of a run's folder.
        path = Path(shutil.copyfile(upload, Path(folder, f"upload{Path(upload).suffix}")))
        try:
            return _shown(task, path, source, only_present)
        except (InputError, RunError) as error:
            text = str(error).replace(str(path), Path(upload).name)
            if source and Path(source).is_dir():
                text = text.replace(str(Path(source).resolve()), "the app's data")
            return html.part("notice", text, "wrong")


def _source(task: Task, data: Any) -> Any:
    """Pick a task's data. A single source is VocalGrad's, which the Listen tab plays."""
    return data_for(task, data if isinstance(data, dict) else {"vocalgrad": data})


def _score_example(data: Any) -> str:
    """Make up replies to one category of VocalGrad, and score them as an upload."""
    items = _tasks()["vocalgrad"].dataset.load(_source(_tasks()["vocalgrad"], data), False).items
    dice, rows = random.Random(0), []
    for item in items:
        if item.columns["category"] == items[0].columns["category"]:
            replies = [f"It {item.columns['label']}s.", "increase", "decrease", "Hard to say."]
            rows.append({"id": item.id, "response": dice.choices(replies, [10, 6, 3, 1])[0]})
    content = csv_bytes(rows)
    start = "\n".join(content.decode().splitlines()[:4])
    about = html.part("example_file", _EXAMPLE, start, data_address("text/csv", content))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _EXAMPLE).write_bytes(content)
        return about + _score(data, "vocalgrad", str(Path(folder, _EXAMPLE)), False)


def _shown(task: Task, path: Path, data: Any, only_present: bool) -> str:
    with path.open("rb") as file:
        if binary_format(file.read(4)):  # A small upload can unpack into gigabytes.
            read_table(path, task.formats.columns, most_bytes=MAX_UPLOAD_BYTES)
    runs = rescoring.read_predictions(task, path, None, data, partial=only_present)
    if len(runs) > _MAX_MODELS:
        raise InputError(f"{path} has over {_MAX_MODELS} models. Split it.")
    listed, parts = [], []
    for run in runs:
        summary = replace(run.summary, model=run.summary.model or "Your file")
        listed.append(TaskRun(None, None, scored=run, shown=summary))
        parts.append(html.part("report", report_of(listed[-1]), summary.model))
    boards = boards_of(with_names(listed), with_published=True)
    return "".join([*parts, *(html.part("leaderboard", board) for board in boards)])
