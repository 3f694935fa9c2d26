"""Reading VocalCoachBench's two kinds of file: raw replies, and parsed predictions."""

import json
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.benchmarks.vocalcoach.gold import DoubtfulAnswer, GoldCheck
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.tasks.predictions import read_response, require_known
from vocaleval.loaders.dataset import Dataset
from vocaleval.loaders.tables import Row, rows_by_id
from vocaleval.loaders.vocalcoach.sets import bare_id
from vocaleval.metrics.vocalcoach.predictions import has_failed

TEXT_COLUMNS = ("response_text", "response", "text", "raw_output")
# Parsed fields, as the official parser spells them. A row with no text is parsed from these.
_FIELDS = (
    *("top3_issues", "quality_score_0_5", "qualityScore_0_5", "qualityScore", "score"),
    *("quality_score", "winner", "category", "prediction"),
)


@dataclass(frozen=True)
class Reader:
    """Sends a file with the task's prediction key to the scorer, and parses any other as raw.

    Attributes:
        format: The user's ``--format``, which overrules that choice.
        prediction_columns: The task's prediction key, then others that only the scorer reads.
        read_prediction: Reads a parsed prediction as the official scorer does.
        id_columns: Where a file may name its item, the task's own key first.
        gold: Tells whether a column with a prediction's name holds the gold labels.
    """

    format: str | None
    prediction_columns: tuple[str, ...]
    read_prediction: Callable[[Row], Any]
    id_columns: tuple[str, ...] = ("audio_id", "sample_id", "recording_id", "id")
    gold: GoldCheck | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> tuple[tuple[str, ...], ...]:
        """The columns that a file needs, each as the names that it may have."""
        return (*self.id_columns, "task"), (*TEXT_COLUMNS, *self.prediction_columns, "prediction")

    def read(self, rows: Sequence[Row], dataset: Dataset, categories: Sequence[str]) -> Predictions:
        """Match a file's rows to the items."""
        known = self._known_ids(dataset)
        indexed = rows_by_id(map(_with_task_fields, rows), lambda row: self._id(row, known))
        indexed, caveats = self._without_gold(indexed, dataset)
        columns = {name for row in indexed.values() for name in row.values}
        is_raw = self.format == "raw" if self.format else self._is_raw(columns)
        responses = {name: _response(row, name, is_raw) for name, row in indexed.items()}
        parsed = None
        if not is_raw:
            answered = (name for name in indexed if not responses[name].failed)
            parsed = {name: self.read_prediction(indexed[name]) for name in answered}
        predictions = Predictions(dataset.in_categories(categories), responses, parsed)
        return self._with_own_rules(replace(predictions, caveats=caveats), indexed)

    def _without_gold(
        self, rows: dict[str, Row], dataset: Dataset
    ) -> tuple[dict[str, Row], list[str]]:
        """Drop a column of gold labels that would be scored, and return what to warn of."""
        columns = {name for row in rows.values() for name in row.values}
        present = [name for name in (*self.prediction_columns, "prediction") if name in columns]
        # The authors' parser adds this key, and writes its own answer beside the reply.
        is_stated = self.format == "predictions" or "normalization_protocol" in columns
        if self.gold is None or not present or is_stated:
            return rows, []
        column, items = present[0], {item.id: item for item in dataset.items}
        cells = [
            DoubtfulAnswer(row, items.get(name), self._answer_in(row, column), _reply(row))
            for name, row in rows.items()
        ]
        if columns.isdisjoint(TEXT_COLUMNS):
            rivals = {c: [self._answer_in(row, c) for row in rows.values()] for c in present[1:]}
            others = columns.difference(present, self.id_columns, dataset.items[0].columns)
            return rows, self.gold.without_replies(column, cells, rivals, sorted(others))
        is_gold, caveats = self.gold.beside_replies(column, cells)
        is_raw = self.format == "raw" or self._is_raw(columns)
        if not is_gold:
            return rows, [] if is_raw else caveats
        # A raw row with no text would be parsed from the column, so it must go there too.
        is_unread = is_raw and all(cell.reply is not None for cell in cells)
        return {n: _without(row, present) for n, row in rows.items()}, [] if is_unread else caveats

    def _answer_in(self, row: Row, column: str) -> Any:
        """Read one cell as if it were the row's prediction."""
        values = {self.prediction_columns[0]: row.values.get(column)}
        return self.read_prediction(replace(row, values=values))

    def _with_own_rules(self, predictions: Predictions, rows: Mapping[str, Row]) -> Predictions:
        return predictions

    def _known_ids(self, dataset: Dataset) -> Collection[str]:
        return dict.fromkeys(item.id for item in dataset.items)

    def _id(self, row: Row, known: Collection[str]) -> str:
        """Return the one item that a row's id fields name, with or without a dataset's prefix."""
        given = [row.text(column) for column in self.id_columns if column != "id"]
        names = dict.fromkeys(
            next((spelling for spelling in _spellings(name) if spelling in known), name)
            for name in filter(None, given if any(given) else [row.text("id")])
        )
        if len(names) > 1:
            raise InputError(f"{row.where}: its ids disagree: {list(names)}. Keep one of them.")
        return require_known(row, next(iter(names), ""), known)

    def _is_raw(self, columns: set[str]) -> bool:
        key, *others = self.prediction_columns
        if key in columns:
            return False
        return not columns.isdisjoint(TEXT_COLUMNS) or columns.isdisjoint(others)


def _spellings(name: str) -> Iterator[str]:
    """Ids come from file names, which systems compose in two ways."""
    for text in (name, bare_id(name)):
        yield from (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))


def _with_task_fields(row: Row) -> Row:
    """Take ids from the ``task`` object that some files nest them in."""
    if not isinstance(nested := row.values.get("task"), dict):
        return row
    ids = {key: value for key, value in nested.items() if key.endswith("id")}
    return replace(row, values=row.values | {k: v for k, v in ids.items() if not row.values.get(k)})


def _without(row: Row, columns: Collection[str]) -> Row:
    return replace(row, values={k: v for k, v in row.values.items() if k not in columns})


def _reply(row: Row) -> str | None:
    text = next((row.values[column] for column in TEXT_COLUMNS if column in row.values), None)
    return text if isinstance(text, str) else None


def _response(row: Row, name: str, is_raw: bool) -> Response:
    column = next((column for column in TEXT_COLUMNS if column in row.values), None)
    if is_raw and column and row.values[column] is None and column != "response":
        raise InputError(f"{row.where}: {column} is null. For a failure, give '' and an 'error'.")
    response = read_response(row, name, (column,) if is_raw and column else ())
    if is_raw and not column:
        fields = {key: row.values[key.lower()] for key in _FIELDS if key.lower() in row.values}
        response = replace(response, response=json.dumps(fields))
    if has_failed(row.values) and not response.failed:
        return replace(response, error=f"status {row.text('status')}")
    return response
