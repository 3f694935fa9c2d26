"""A number on a scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, median
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.requests import Form
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.tasks.answers.base import AnswerType, References
from vocaleval.evaluation.tasks.keys import Keys
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing
from vocaleval.loaders.labelled.labels import cell_text, read_groups
from vocaleval.loaders.tables import IF_NOT_DATA, Row
from vocaleval.metrics import rating
from vocaleval.metrics.replies import read_rating

_USUAL_SYSTEM_COLUMNS = ("system", "system_id")
_MOST_POINTS = 11
_METRICS = {
    "mae": "The mean absolute error, in steps of the scale.",
    "pearson": "The linear correlation of the answers with the labels.",
    "spearman": "The correlation of their ranks.",
    "ccc": "Lin's concordance correlation, which also falls for shifted or scaled answers.",
}


@dataclass(frozen=True)
class Rating(AnswerType):
    """An item's ``label`` is a float. The choices are the scale's points, if it has a few."""

    meanings = _METRICS
    unparsed = "give no single rating on the scale, so they are unparsed and worsen every metric"
    item_metric = "mae"
    is_reorderable = False

    @classmethod
    def read(cls, keys: Keys, listing: Listing) -> References:
        """Read each row's rating, and any system."""
        assert keys.scale
        (low, high), rows = keys.scale, listing.rows
        references: list[dict[str, Any]] = [
            {"label": _rating(row, keys.label, low, high)} for row in rows
        ]
        if (keys.metric or "").startswith("system_") and not keys.system_column:
            raise InputError(f"{keys.metric} needs the systems. Name their column as `system`.")
        if keys.system_column:
            systems = read_groups(rows, keys.system_column, is_needed=True)
            for reference, system in zip(references, systems, strict=True):
                reference[keys.system_column] = system
        has_points = low.is_integer() and high.is_integer() and 1 < high - low < _MOST_POINTS
        return references, tuple(map(str, range(int(low), int(high) + 1))) if has_points else ()

    @property
    def metrics(self) -> dict[str, str]:
        """With a column of systems, each metric is also given by system."""
        names = _METRICS if self.keys.system_column else ()
        return _METRICS | {f"system_{name}": f"{name} of the systems' means." for name in names}

    @property
    def settings(self) -> list[Any]:
        """The scale decides which replies are read."""
        return [self._scale]

    def form(self, item: Item) -> Form:
        """Offer the scale's points, if it has a few."""
        return Form.of(self.choices, scale=self._scale)

    def stratum(self, item: Item) -> object:
        """Round the label to a tenth of the scale, since mean ratings are seldom equal."""
        low, high = self._scale
        return round(10 * (item.columns["label"] - low) / (high - low))

    def guesses(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Start with the median, which is the constant with the least error."""
        points = [median(_labels(items)), *self._points]
        return tuple(dict.fromkeys(f"{point:g}" for point in points))

    def chance(self, items: Sequence[Item]) -> dict[str, float]:
        """Guess any point of the scale. That correlates with nothing."""
        errors = (abs(point - label) for point, label in product(self._points, _labels(items)))
        return {name: 0.0 for name in self.metrics if "mae" not in name} | {"mae": fmean(errors)}

    def parse(self, reply: str | None, item: Item) -> float | None:
        """Read a number on the scale."""
        return read_rating(reply, *self._scale)

    def item_score(self, answer: float | None, item: Item) -> ItemScore:
        """Show both numbers. One rating is neither right nor wrong."""
        return ItemScore(
            None if answer is None else f"{answer:g}", f"{item.columns['label']:g}", None
        )

    def scores(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return the error and the correlations."""
        return rating.scores(answers, _labels(items), self._scale, self._systems(items))

    def statistics(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return their statistics."""
        return rating.statistics(answers, _labels(items), self._scale, self._systems(items))

    @property
    def _scale(self) -> tuple[float, float]:
        assert self.keys.scale
        return self.keys.scale[0], self.keys.scale[1]

    @property
    def _points(self) -> list[float]:
        low, high = self._scale
        steps = len(self.choices or range(_MOST_POINTS)) - 1
        return [low + (high - low) * step / steps for step in range(steps + 1)]

    def _systems(self, items: Sequence[Item]) -> list[str] | None:
        column = self.keys.system_column
        return [item.columns[column] for item in items] if column else None


def unnamed_system(rows: Sequence[Row]) -> str | None:
    """Return a column with a usual name for the rows' systems."""
    return next((c for c in _USUAL_SYSTEM_COLUMNS if any(row.text(c) for row in rows)), None)


def _labels(items: Sequence[Item]) -> list[float]:
    return [item.columns["label"] for item in items]


def _rating(row: Row, column: str, low: float, high: float) -> float:
    text = cell_text(row, column, is_needed=True)
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise InputError(
            f"{row.where}: {column} is {text!r:.80}, which is not a number from {low:g} to "
            f"{high:g}. Correct the row, or the task's scale. {IF_NOT_DATA}"
        )
    return number
