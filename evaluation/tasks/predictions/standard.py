"""The standard file of predictions: an id and a reply on each row."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.scores import Predictions, Scores
from vocaleval.evaluation.core.task import Formats
from vocaleval.evaluation.tasks.predictions.rows import read_response, require_gold, require_known
from vocaleval.evaluation.tasks.predictions.settings import heard_columns
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.tables import Row, from_text_cell, rows_by_id

REPLY_COLUMNS = ("response", "raw_response", "reply", "prediction")


def standard_formats(
    audio_column: str, label_column: str, is_label: Callable[[str, Item], bool]
) -> Formats:
    """Return the formats of a task that has no others.

    Args:
        audio_column: The data's column by which a row may name its item, in place of ``id``.
        label_column: The data's column of labels. A file that repeats it is checked against it.
        is_label: Tells whether a cell of that column gives an item's label.
    """
    read = partial(_read, audio_column, label_column, is_label)
    return Formats((("id", audio_column), REPLY_COLUMNS), read, _write, "model")


def _read(
    audio_column: str,
    label_column: str,
    is_label: Callable[[str, Item], bool],
    rows: Sequence[Row],
    dataset: Dataset,
    categories: Sequence[str],
) -> Predictions:
    items = {item.id: item for item in dataset.items}
    by_id = {_path(name): name for name in items}
    by_file = {_path(item.columns.get(audio_column, "")): item.id for item in dataset.items}
    # A spelling that several items share names none of them.
    shared = by_file if len(by_file) < len(items) else {}
    by_id, by_file = (found if len(found) == len(items) else {} for found in (by_id, by_file))

    def item_id(row: Row) -> str:
        name = from_text_cell(row.text("id"))
        if name in items:
            return name
        file = row.text(audio_column) or name
        found = by_id.get(_path(name)) or by_file.get(_path(file)) or by_id.get(_path(file))
        if not found and not name and _path(file) in shared:
            raise InputError(
                f"{row.where}: items of this task share audio files, so {file!r} does not name "
                f"one. Add a column 'id'. The items have ids such as {shared[_path(file)]!r}."
            )
        return found or require_known(row, name or file, items)

    responses = {}
    for name, row in rows_by_id(rows, item_id).items():
        cells = (row.values.get(column) for column in ("gold_label", label_column))
        given = from_text_cell(str(next((c for c in cells if c not in (None, "")), "")).strip())
        if given and not is_label(given, items[name]):
            require_gold(row, name, given, items[name].columns["label"])
        responses[name] = read_response(row, name, REPLY_COLUMNS)
    return Predictions(dataset.in_categories(categories), responses)


def _path(name: object) -> str:
    """Spell a file's name in one way, whichever system wrote it."""
    composed = unicodedata.normalize("NFC", str(name))
    return composed.strip().replace("\\", "/").removeprefix("./")


def _write(predictions: Predictions, scores: Scores) -> dict[str, list[dict[str, Any]]]:
    rows, heard = [], heard_columns(predictions)
    for item in predictions.items:
        row, score = predictions.row(item), scores.items[item.id]
        rows.append(
            {
                "id": item.id,
                "model": predictions.model,
                "gold_label": score.label,
                "response": row.response,
                "prediction": score.prediction,
                "correct": None if score.correct is None else str(score.correct).lower(),
                "error": row.error,
                **heard[item.id],
            }
        )
    return {"predictions.csv": rows}
