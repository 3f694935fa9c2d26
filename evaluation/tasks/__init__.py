"""The benchmarks' tasks, by name."""

from collections.abc import Sequence

from vocaleval._errors import InputError, unknown_name
from vocaleval.evaluation.tasks.base import Task
from vocaleval.evaluation.tasks.vocalgrad import VocalGrad

_TASKS: dict[str, Task] = {task.name: task for task in (VocalGrad(),)}
_GROUPS = {"all": list(_TASKS)}


def get_task(name: str) -> Task:
    """Return one task."""
    if str(name).lower() not in _TASKS:
        raise unknown_name("task", name, _TASKS)
    return _TASKS[name.lower()]


def get_tasks(names: str | Sequence[str]) -> list[Task]:
    """Return each named task once, with groups such as ``all`` spelled out."""
    listed = [names] if isinstance(names, str) else names
    if not listed:
        raise InputError(f"Name a task: {', '.join(_TASKS)}.")
    members = (member for name in listed for member in _GROUPS.get(name, [name]))
    return list(dict.fromkeys(map(get_task, members)))
