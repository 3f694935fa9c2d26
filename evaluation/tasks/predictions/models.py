"""Dividing a table's rows between the models that gave them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vocaleval._errors import InputError
from vocaleval._util.files import name_key
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.tasks.predictions.listeners import (
    LISTENER,
    PEOPLE,
    listeners_rows,
    read_listeners,
)
from vocaleval.evaluation.tasks.predictions.settings import recorded_request
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.tables import IF_NOT_DATA, Row, from_text_cell


def read_each_model(
    task: Task,
    rows: list[Row],
    dataset: Dataset,
    categories: Sequence[str],
    model: str | None,
    where: str,
) -> Iterator[Predictions]:
    """Match each model's rows to the items, or only those of ``model``."""
    column = task.formats.model_column
    if column is None and (model is not None or rows[0].path != rows[-1].path):
        column = "model_id"  # A folder of another harness's outputs has a file for each model.
    groups = _grouped(rows, column) if column else {"": rows}
    if model is not None:
        if model not in groups:
            known = list(filter(None, groups))
            raise InputError(f"{where} has no rows of {model!r}. Its models: {known}.")
        groups = {model: groups[model]}
    for name, group in groups.items():
        if answers := listeners_rows(task, group, dataset):
            people = read_listeners(task, _grouped(answers, LISTENER), dataset, categories)
            yield replace(people, model=name or PEOPLE)
            continue
        predictions = task.formats.read(group, dataset, categories)
        request = predictions.request
        if predictions.prompt == "unknown":
            request = request or recorded_request(group)
        yield replace(predictions, model=name or predictions.model, request=request)


def _grouped(rows: list[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    spellings: dict[str, str] = {}  # A name that was retyped in one cell is the same name.
    for row in rows:
        name = from_text_cell(row.text(column))
        groups.setdefault(spellings.setdefault(name_key(name).rstrip("."), name), []).append(row)
    if len(groups) > 1 and "" in groups:
        raise InputError(f"{groups[''][0].where}: {column} is empty. Fill it in. {IF_NOT_DATA}")
    return groups
