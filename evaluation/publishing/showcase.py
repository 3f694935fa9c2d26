"""What the Space shows of its owner's runs and experiments, with nothing that names a path."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vocaleval.evaluation.gathering import gather
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.boards.build import boards_of, published_board
from vocaleval.evaluation.report.contents import Contents
from vocaleval.evaluation.tasks.registry import get_tasks

#: The file in which a published Space carries its panels.
FILE_NAME = "leaderboards.json"
_OWN_TASK = "A task that this app's owner defined, on their own recordings."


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
        if task and not any(board.credits for board in own):
            own.append(published_board(task))
        parts = [html.part("notice", task.info.about if task else _OWN_TASK)]
        parts += [html.part("leaderboard", board) for board in own]
        for topic, reports in contents.experiments.items():
            if of_task := [report for report in reports if report.task == name]:
                parts.append(html.part("experiments", topic, of_task))
        panels.append(Panel(name, task.info.title if task else name, "".join(parts)))
    return panels
