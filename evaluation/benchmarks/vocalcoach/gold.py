"""Telling a column of gold labels from a column of predictions, when it has the task's key.

A column is likely gold if at least 90% of its answers match an expert's. Replies that then say
otherwise are scored in its place, and other answers in another column get the file refused.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.tables import Row

# A gold column may have a few typos, and the best published accuracy on any task is 75%.
_GOLD_SHARE = 0.9
_NO_ANSWER: tuple[Any, ...] = (None, [])


@dataclass(frozen=True)
class DoubtfulAnswer:
    """A row's answer in the column that is in doubt, and its reply if it has one."""

    row: Row
    item: Item | None
    answer: Any
    reply: str | None


@dataclass(frozen=True)
class GoldCheck:
    """Decides whether a column may be scored as the model's predictions.

    Attributes:
        parse: The task's parser of raw replies.
        is_right: Tells whether an answer is an expert's. None if the data has no gold answer
            for one item. Then any reply with another answer overrules the column.
    """

    parse: Callable[[str | None], Any]
    is_right: Callable[[Item, Row, Any], bool] | None = None

    def beside_replies(
        self, column: str, cells: Sequence[DoubtfulAnswer]
    ) -> tuple[bool, list[str]]:
        """Return whether to ignore the column for the replies, and a warning if they differ."""
        filled = _filled(cells)
        differing = [cell for cell in filled if cell.answer != self.parse(cell.reply)]
        if not differing:
            return False, []
        found = (
            f"{differing[0].row.where}: {column} is not what the reply says, in {len(differing)} "
            f"of {len(cells)} rows."
        )
        if self._is_overruled(filled, differing):
            return True, [
                f"{found} It may hold gold labels, so the replies were scored. If it holds the "
                "model's answers, pass --format predictions."
            ]
        return False, [f"{found} The column was scored. To score the replies, pass --format raw."]

    def without_replies(
        self,
        column: str,
        cells: Sequence[DoubtfulAnswer],
        rivals: Mapping[str, Sequence[Any]],
        others: Sequence[str],
    ) -> list[str]:
        """Check a column in a file that has none of the usual columns of replies.

        Args:
            column: The column that the scorer would read.
            cells: Its cells.
            rivals: The answers in each other column that is named like predictions.
            others: The columns of unknown name, which may hold replies.

        Returns:
            What to warn of.

        Raises:
            InputError: The column looks like gold labels, and another has other answers.
        """
        remedy = f"Keep the model's answers under {column!r}, or its replies under 'response'."
        if not self._looks_gold(_filled(cells)):
            conflict = _conflict(column, cells, rivals)
            return [f"{conflict}, and {column} was scored. {remedy}"] if conflict else []
        parsed = {name: [self._parsed(cell.row, name) for cell in cells] for name in others}
        if conflict := _conflict(column, cells, {**rivals, **parsed}):
            raise InputError(
                f"{conflict}, and {column} looks like the gold labels. {remedy} To score "
                f"{column} as it is, pass {option('format', 'predictions')}."
            )
        return [
            f"{cells[0].row.path}: {column} agrees with the experts in all or nearly all rows. If "
            "it holds gold labels, remove it and name the model's column 'response'."
        ]

    def _parsed(self, row: Row, column: str) -> Any:
        return self.parse(text) if isinstance(text := row.values.get(column), str) else None

    def _is_overruled(
        self, filled: Sequence[DoubtfulAnswer], differing: Sequence[DoubtfulAnswer]
    ) -> bool:
        is_contradicted = any(self.parse(cell.reply) not in _NO_ANSWER for cell in differing)
        if self.is_right is None:
            return is_contradicted
        # One reply that only another parser could read is no sign of a gold column.
        is_exception = len(differing) == 1 and bool(differing[0].reply) and not is_contradicted
        return self._looks_gold(filled) and not is_exception

    def _looks_gold(self, cells: Sequence[DoubtfulAnswer]) -> bool:
        if self.is_right is None:
            return False
        right = [self.is_right(cell.item, cell.row, cell.answer) for cell in cells if cell.item]
        return bool(right) and sum(right) >= _GOLD_SHARE * len(right)


def _conflict(
    column: str, cells: Sequence[DoubtfulAnswer], rivals: Mapping[str, Sequence[Any]]
) -> str | None:
    """Name the first row in which another column has another answer."""
    for rival, answers in rivals.items():
        for cell, answer in zip(cells, answers, strict=True):
            if answer not in _NO_ANSWER and answer != cell.answer:
                return f"{cell.row.where}: {column} and {rival} differ"
    return None


def _filled(cells: Sequence[DoubtfulAnswer]) -> list[DoubtfulAnswer]:
    return [cell for cell in cells if cell.answer not in _NO_ANSWER]
