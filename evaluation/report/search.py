"""Every row of every run, as the data that the page's script filters and searches."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from vocaleval.evaluation.report.examples import MISTAKES, Example, Examples, text_bytes

_MAX_FILTERS, _MAX_VALUES, _MAX_VALUE_LENGTH = 7, 60, 40
_PATH_COLUMNS = ("_path", "file_name", "filename")
_MAX_CELL = 300  # Of a prediction or a label. The reply is kept whole.


class SearchData:
    """Columns of numbers that stand for values. Runs on the same items share most of both.

    Attributes:
        values: The position of each distinct text, or tuple of texts. None is a reply that did
            not fit.
        columns: The position of each distinct column.
        runs: Each run's columns, by the anchor of its section.
    """

    def __init__(self) -> None:
        self.values: dict[Hashable, int] = {None: 0}
        self.columns: dict[tuple[int, ...], int] = {}
        self.runs: dict[str, dict[str, Any]] = {}

    def add(self, anchor: str, examples: Examples, room: int) -> int:
        """Take a run's rows, with as many replies as fit, and return the bytes of those."""
        rows, used = examples.rows, 0
        on_cards = {card.row for card in examples.cards}

        def urgency(position: int) -> tuple[bool, bool]:
            return position not in on_cards, rows[position].outcome not in MISTAKES

        replies: list[str | None] = [None] * len(rows)
        for position in sorted(range(len(rows)), key=urgency):
            reply = rows[position].reply
            size = 0 if reply in self.values else text_bytes(reply)
            if used + size <= room or position in on_cards:
                replies[position], used = reply, used + size
                self.values.setdefault(reply, len(self.values))
        self.runs[anchor] = {
            "id": self._column(row.item.id for row in rows),
            "outcome": self._column(row.outcome for row in rows),
            "reply": self._column(replies),
            "prediction": self._column(_cell(row.score.prediction) for row in rows),
            "label": self._column(_cell(_reference(row)) for row in rows),
            "answer": self._column(map(_answer, rows)),
            "filters": [[name, self._column(cells)] for name, cells in _filters(examples).items()],
        }
        return used

    def document(self) -> dict[str, Any]:
        """Return it all as JSON values."""
        return {"values": list(self.values), "columns": list(self.columns), "runs": self.runs}

    def _column(self, cells: Iterable[Hashable]) -> int:
        column = tuple(self.values.setdefault(cell, len(self.values)) for cell in cells)
        return self.columns.setdefault(column, len(self.columns))


def share_text(runs: Mapping[str, Examples], room: int) -> SearchData:
    """Divide the room for text among runs. What a small run leaves goes to the larger ones."""
    data = SearchData()
    needs = {anchor: sum(map(len, {row.reply for row in e.rows})) for anchor, e in runs.items()}
    for done, anchor in enumerate(sorted(runs, key=needs.__getitem__)):
        share = room // (len(runs) - done)
        on_cards = runs[anchor].keep_cards_within(share // 3)
        room -= on_cards + data.add(anchor, runs[anchor], share - on_cards)
    return data


def _cell(text: str | None) -> str:
    return (text or "") if len(text or "") <= _MAX_CELL else f"{str(text)[:_MAX_CELL]}..."


def _reference(row: Example) -> str:
    return " ".join([*(row.score.faults or ()), row.score.label or ""])


def _answer(row: Example) -> str:
    """Return what two runs are compared on. Free text always differs, so its outcome stands in."""
    if row.score.statements or row.score.prediction is None:
        return "no answer" if row.score.prediction is None else row.outcome
    return _cell(row.score.prediction)


def _filters(examples: Examples) -> dict[str, Sequence[Hashable]]:
    """Choose columns with few values, leaving out any that divides the rows as another does."""
    chosen: dict[str, Sequence[Hashable]] = {}
    divisions = set()
    for name, cells, is_declared in _candidates(examples):
        numbers: dict[Hashable, int] = {}
        division = tuple(numbers.setdefault(cell, len(numbers)) for cell in cells)
        is_short = len(numbers) <= min(_MAX_VALUES, len(cells) - 1) and all(
            len(str(cell)) <= _MAX_VALUE_LENGTH for cell in numbers
        )
        is_new = division not in divisions and len(chosen) < _MAX_FILTERS
        if any(numbers) and (is_declared or (len(numbers) > 1 and is_short and is_new)):
            chosen.setdefault(name.replace("_", " "), cells)
            divisions.add(division)
    return chosen


def _candidates(examples: Examples) -> Iterator[tuple[str, Sequence[Hashable], bool]]:
    """Yield each column's name and cells, and whether the task itself scores by it."""
    for name, cells in examples.categories():
        yield name, cells, True
    sampling = examples.run.task.sampling
    first = filter(None, (*sampling.stratify_by, sampling.in_turn or sampling.cluster_by))
    for name in dict.fromkeys((*first, *examples.rows[0].item.columns)):
        if not name.endswith(_PATH_COLUMNS):
            yield name, examples.cells(name), False
