"""What the Space shows of its owner's runs and experiments, with nothing that names a path."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.gathering import gather
from vocaleval.evaluation.models.baselines import MEANINGS
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.boards.build import boards_of, published_board
from vocaleval.evaluation.report.contents import Contents
from vocaleval.evaluation.tasks.registry import get_tasks

#: The file in which a published Space carries its panels.
FILE_NAME = "leaderboards.json"
_OWN_TASK = "A task that this app's owner added."


@dataclass(frozen=True)
class Panel:
    """One task's leaderboards and experiments as HTML, under a title for visitors."""

    task: str
    title: str
    html: str


def stored_panels(panels: Sequence[Panel]) -> bytes:
    """Return the content of ``FILE_NAME``."""
    return json.dumps({"format_version": 1, "panels": list(map(asdict, panels))}).encode()


def read_panels(folder: Path) -> list[Panel]:
    """Read the panels that were published with the app, if any were."""
    if not (path := folder / FILE_NAME).is_file():
        return []
    return [Panel(**fields) for fields in json.loads(path.read_bytes())["panels"]]


def panels_of(places: Sequence[Path], data: Any = None) -> list[Panel]:
    """Return a panel for each built-in task, and for each other task in these folders."""
    contents = gather(places, data, for_visitors=True) if places else Contents()
    boards = boards_of(contents.runs, with_published=True)
    built_in = {task.name: task for task in get_tasks("all")}
    panels = []
    for name in dict.fromkeys([*built_in, *contents.task_names]):
        task = built_in.get(name)
        own = [board for board in boards if board.task.name == name]
        if task and not any(board.has_published for board in own):
            own.append(published_board(task))
        about = [task.info.about] if task else [_about(board.task) for board in own] or [_OWN_TASK]
        about += _baselines(contents, name)
        parts = [html.part("notice", text) for text in dict.fromkeys(about)]
        parts += [html.part("leaderboard", board) for board in own]
        for topic, reports in contents.experiments.items():
            if of_task := [report for report in reports if report.task == name]:
                parts.append(html.part("experiments", topic, of_task))
        panels.append(Panel(name, task.info.title if task else name, "".join(parts)))
    return panels


def _about(task: Task) -> str:
    """Say what a task asks, if it is not built in. Braces stand for a column of each row."""
    if not (definition := task.info.definition):
        return task.info.about or _OWN_TASK
    prompt, choices = definition["prompt"], ", ".join(task.prompt.answers.choices)
    if not definition.get("options"):
        prompt = prompt.replace("{choices}", choices)
    return f"{_OWN_TASK} With each recording, a model is asked: “{prompt}”"


def _baselines(contents: Contents, task: str) -> Iterator[str]:
    """Say what each baseline among a task's results is. Its fingerprint outlasts a renaming."""
    specs = {
        run.name: str(run.record["model"].get("content")).partition(" ")[0]
        for run in contents.runs
        if run.record and run.task.name == task
    }
    reports = (report for reports in contents.experiments.values() for report in reports)
    models = [str(report.document.get("model")) for report in reports if report.task == task]
    for name, spec in ({model: model for model in models} | specs).items():
        if spec in MEANINGS:
            yield f"{name} is {MEANINGS[spec]}. It is here as a point of reference."
