"""Reading people's answers: a table with a ``listener`` column, and several rows for an item."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

from vocaleval._errors import InputError
from vocaleval.evaluation.core.requests import Form
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.tasks.predictions.standard import REPLY_COLUMNS
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.tables import NO_VALUE, Row

LISTENER, PEOPLE = "listener", "People"
_COLUMNS = (LISTENER, "listener_id")
_MOST_LISTENERS = 5000
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


def listeners_rows(task: Task, rows: Sequence[Row], dataset: Dataset) -> list[Row]:
    """Return the rows under our column names, if they are people's answers, and otherwise none.

    A model's file may repeat its data's own ``listener`` column, which says who gave the label.
    """
    theirs = task.formats.study_columns
    if theirs and theirs.keys() <= rows[0].values.keys():
        return _as_ours(task, rows, theirs, dataset)
    for column in _COLUMNS:
        names = {row.text(column) for row in rows if column in row.values} - {""}
        is_journal = "request_hash" in rows[0].values  # It has none of the data's columns.
        if names and (is_journal or names - {str(i.columns.get(column)) for i in dataset.items}):
            return _as_ours(task, rows, {column: LISTENER}, dataset)
    return []


def read_listeners(
    task: Task, rows: Mapping[str, list[Row]], dataset: Dataset, categories: Sequence[str]
) -> Predictions:
    """Read each listener's rows as a model's. The items are those that somebody answered."""
    if task.judge:
        raise InputError(f"A judge reads one set of replies. Score each {LISTENER} apart.")
    path = next(iter(rows.values()))[0].path
    if len(rows) > _MOST_LISTENERS:
        raise InputError(
            f"{path} names {len(rows):,} listeners, and the limit is {_MOST_LISTENERS:,}. Check "
            f"that its {LISTENER} column names people, or split the table."
        )
    listeners = {name: task.formats.read(own, dataset, categories) for name, own in rows.items()}
    answers: dict[str, list[str]] = {}
    for name, own in listeners.items():
        for row in own.rows.values():
            if not row.failed:
                answers.setdefault(row.id, []).append(name)
    items = [item for item in dataset.in_categories(categories) if item.id in answers]
    if not items:
        raise InputError(
            f"{path}: no listener has answered about the chosen {task.info.noun}. Give each row "
            "its item's id, and the answer as its response."
        )

    shown = {}
    for item in items:
        given = {name: listeners[name].rows[item.id] for name in answers[item.id]}
        text = "\n".join(f"{name}: {row.response}" for name, row in given.items())
        shown[item.id] = replace(given[answers[item.id][0]], response=text)
    prompts = {own.prompt for own in listeners.values()}
    return Predictions(
        task.sampling.complete(items),
        shown,
        prompt=prompts.pop() if len(prompts) == 1 else "unknown",
        # No listener need answer everything, so each keeps only the rows.
        listeners={name: replace(own, items=[]) for name, own in listeners.items()},
    )


def _as_ours(
    task: Task, rows: Sequence[Row], names: Mapping[str, str], dataset: Dataset
) -> list[Row]:
    """Rename columns. A person's answer is a cell, and so may be a number, or a mark for none."""
    form = task.prompt.form(dataset.items[0]) if task.prompt.form else Form({})
    skipped = set(NO_VALUE) - {"none", *map(str.lower, form.options)}

    def converted(row: Row) -> Row:
        row = replace(row, values={names.get(name, name): v for name, v in row.values.items()})
        for column in REPLY_COLUMNS:
            if isinstance(row.values.get(column), str | Real):
                text = row.text(column)
                if form.scale and _DECIMAL_COMMA.fullmatch(text):
                    text = text.replace(",", ".")
                row.values[column] = None if text.lower() in skipped else text
        return row

    return list(map(converted, rows))
