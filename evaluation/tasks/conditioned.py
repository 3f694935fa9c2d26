"""``--condition``, which changes the audio of any task."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from vocaleval._errors import InputError
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.core.task import Task
from vocaleval.loaders.conditions import Condition, Step, condition_of
from vocaleval.loaders.dataset import AudioFile, Item


def under(task: Task, condition: Condition) -> Task:
    """Return the task with every clip of a request changed, any few-shot examples included."""
    whole = task.condition.then(condition) if task.condition else condition
    return replace(
        task,
        condition=whole,
        prompt=replace(task.prompt, question=partial(_question, task.prompt.question, whole)),
        reordered=task.reordered and partial(_reordered, task.reordered, condition),
        info=replace(task.info, options={**task.info.options, "condition": whole.name}),
    )


class NotImportedError(InputError):
    """A stored run's condition is a user's function, which cannot be run from its name."""


def stored_condition(name: str) -> Condition:
    """Read a name that a folder holds. A user's function is not imported, so it cannot be run."""
    if "python" in name.lower() or "own-" in name:
        return Condition((Step(name, function=_not_imported),))
    return condition_of(name)


def _not_imported(*_: object) -> NoReturn:
    raise NotImportedError("The condition is your own function, which a stored run never imports.")


def _question(own: Callable[[Item], Question], condition: Condition, item: Item) -> Question:
    question = own(item)
    parts = (
        replace(part, condition=condition) if isinstance(part, AudioFile) else part
        for part in question.parts
    )
    return replace(question, parts=tuple(parts))


def _reordered(own: Callable[[], Task | None], condition: Condition) -> Task | None:
    other = own()
    return other and under(other, condition)
