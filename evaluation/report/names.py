"""What a listing calls each run. No name shows a private folder."""

import re
from collections.abc import Sequence
from dataclasses import replace

from vocaleval.evaluation.runs.load import TaskRun

# A path that starts at the root, a drive, the home folder or a dot. Others may be Hub ids.
_PATH = re.compile(
    r"(?P<provider>\w{2,}:)?(~|\.\.?|[A-Za-z]:)?[/\\](.*[/\\])?(?P<last>[^/\\]+)[/\\]?"
)


def with_names(runs: Sequence[TaskRun]) -> list[TaskRun]:
    """Name each run by its model, adding its folder where that tells two of one task apart."""
    models = [short_name(run.summary.model or "unnamed model") for run in runs]
    keys = [(run.task.folder_name, model) for run, model in zip(runs, models, strict=True)]
    named = []
    for run, model, key in zip(runs, models, keys, strict=True):
        namesakes = [other for other, its in zip(runs, keys, strict=True) if its == key]
        name = model if len(namesakes) == 1 else f"{model} ({_distinction(run, namesakes)})"
        named.append(replace(run, name=name))
    return named


def short_name(name: str) -> str:
    """Return a model's or a set's name without its folders, which may follow a provider."""
    path = _PATH.fullmatch(name)
    return f"{path['provider'] or ''}{path['last']}" if path else name


def run_title(run: TaskRun) -> str:
    """Return the task with its protocol, and the run's name."""
    return f"{run.task.folder_name}: {run.name}"


def short_place(run: TaskRun) -> str:
    """Return the end of the folder's path, which shows nothing of the machine."""
    return "/".join(run.folder.absolute().parts[-2:]) if run.folder else ""


def _distinction(run: TaskRun, namesakes: Sequence[TaskRun]) -> str:
    """Return the shortest end of a run's folder that no namesake's has, or else its number."""
    own, others = _home(run), [_home(other) for other in namesakes if other is not run]
    for length in range(1, len(own) + 1):
        if all(other[-length:] != own[-length:] for other in others):
            return "/".join(own[-length:])
    places = [short_place(other) for other in namesakes if other.folder]
    if len(places) > 1 and places.count(short_place(run)) == 1:
        return short_place(run)
    return f"run {namesakes.index(run) + 1}"


def _home(run: TaskRun) -> tuple[str, ...]:
    """Return the parts of the folder that holds a run's tasks."""
    return run.folder.absolute().parent.parts[1:] if run.folder else ()
