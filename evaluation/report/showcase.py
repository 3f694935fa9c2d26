"""What the Space shows of its owner's runs and experiments, with nothing that names a path."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vocaleval.evaluation.experiments.display import view_of
from vocaleval.evaluation.report import html
from vocaleval.evaluation.report.boards.build import boards_of, published_board
from vocaleval.evaluation.report.contents import Contents, gather
from vocaleval.evaluation.report.listed import short_name
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.tasks.registry import get_tasks

#: The file in which a published Space carries its panels.
FILE_NAME = "leaderboards.json"
_OWN_TASK = "A task that this app's owner defined, on their own recordings."


@dataclass(frozen=True)
class Panel:
    """One task's leaderboards, probes and thresholds as HTML, under a title for visitors."""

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
    contents = gather(places, data, is_data_optional=True) if places else Contents([], [], [])
    boards = boards_of(contents.runs, with_published=True)
    experiments = [found for found in contents.experiments if found.kind != layout.AUDIT]
    tasks = [run.task.name for run in contents.runs]
    built_in = {task.name: task for task in get_tasks("all")}
    panels = []
    for name in dict.fromkeys([*built_in, *tasks, *(found.task for found in experiments)]):
        task = built_in.get(name)
        own = [board for board in boards if board.task.name == name]
        if task and not any(board.credits for board in own):
            own.append(published_board(task))
        parts = [html.part("notice", task.info.about if task else _OWN_TASK)]
        parts += [html.part("leaderboard", board) for board in own]
        for kind in (layout.PROBE, layout.THRESHOLDS):
            found = [e.document for e in experiments if (e.task, e.kind) == (name, kind)]
            # A warning can name the owner's files and servers.
            views = [
                replace(view_of(document | {"model": short_name(document["model"])}), warnings=[])
                for document in found
            ]
            if views:
                parts.append(html.part(Path(kind).stem + "_section", views))
        panels.append(Panel(name, task.info.title if task else name, "".join(parts)))
    return panels
