"""A task's ``words_label``: the label that the words imply, whatever the voice says."""

from collections.abc import Sequence
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.tasks.definition import Definition
from vocaleval.evaluation.tasks.templates import placeholders
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing, item_column
from vocaleval.loaders.labelled.labels import bare_key, cell_text
from vocaleval.loaders.tables import Row


def check_column(definition: Definition, listing: Listing, choices: Sequence[str]) -> None:
    """Refuse a cell that is neither empty nor one of the choices."""
    if not (column := definition.words_label):
        return
    if definition.options or column in placeholders(definition.prompt):
        raise InputError(
            "words_label needs labels that all rows share, and a prompt that does not quote it. "
            "Remove words_label, or the options or the placeholder."
        )
    labels = _labels(definition, choices)
    for row in listing.rows:
        if (text := cell_text(row, column, is_needed=False)) and bare_key(text) not in labels:
            raise InputError(
                f"{row.where}: {column} is {text!r:.80}, which is not one of the task's choices "
                f"({', '.join(choices):.300}). Correct it, or empty it if the words imply none."
            )


def implied_labels(task: Task, items: Sequence[Item]) -> dict[str, str | None]:
    """Return by id the label that each item's words imply, where its task says."""
    if not (task.info.definition and task.info.definition.get("words_label")):
        return {}
    definition = Definition.from_stored(task.info.definition)
    column = item_column(definition.words_label or "", definition.columns)
    labels = _labels(definition, task.prompt.answers.choices)
    rows = {item.id: Row(dict(item.columns), Path(item.id), "") for item in items}
    texts = {name: cell_text(row, column, is_needed=False) for name, row in rows.items()}
    return {name: labels.get(bare_key(text)) for name, text in texts.items() if text}


def _labels(definition: Definition, choices: Sequence[str]) -> dict[str, str | None]:
    own = {bare_key(choice): choice for choice in choices}
    return {bare_key(a): own.get(bare_key(to)) for a, to in definition.aliases.items()} | own
