"""What the four tasks that need no judge share: parsing, scoring and exporting."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from vocaleval.evaluation.benchmarks.vocalcoach.descriptions import MEANINGS
from vocaleval.evaluation.benchmarks.vocalcoach.files import Reader
from vocaleval.evaluation.core.scores import ItemScore, Predictions, Scores
from vocaleval.evaluation.core.task import Formats, Scorer
from vocaleval.loaders.dataset import Item
from vocaleval.metrics.limits import within_limits
from vocaleval.metrics.uncertainty.clustered import ClusteredStatistics
from vocaleval.metrics.vocalcoach import PARSER_VERSION

Answered = Mapping[str, Any]
Figures = tuple[dict[str, Any], ClusteredStatistics]


@dataclass(frozen=True)
class StructuredScoring(ABC):
    """Scores one task as the official parser and scorer do.

    Attributes:
        protocol: ``main`` or ``simple``.
        shown: The metrics of the table, the primary one first.
        majority_reply: What the majority baseline answers.
    """

    protocol: str
    shown: ClassVar[tuple[str, ...]]
    majority_reply: ClassVar[str]

    @abstractmethod
    def parse(self, reply: str | None) -> Any:
        """Read a raw reply as the official parser does."""

    @abstractmethod
    def plain_reading(self, reply: str | None) -> Any:
        """Read a raw reply as a person would, or return None."""

    @abstractmethod
    def figures(self, items: Sequence[Item], answers: Answered) -> Figures:
        """Return the official keys, and the primary metric's statistics. Items may lack answers."""

    @abstractmethod
    def item_score(self, item: Item, answer: Any) -> ItemScore:
        """Score one item's parsed answer."""

    def expert_agreement(self, items: Sequence[Item]) -> dict[str, Any]:
        """Return what one expert scores against another, under the same keys."""
        return {}

    def answers(self, predictions: Predictions) -> Answered:
        """Return the parsed answer of each row that did not fail."""
        if predictions.parsed is not None:
            return predictions.parsed
        rows = predictions.rows.values()
        return {row.id: self.parse(row.response) for row in rows if not row.failed}

    def scorer(self, **settings: Any) -> Scorer:
        """Return the task's scorer."""
        settings |= {"parser": f"raw-{self.protocol}", "parser_version": PARSER_VERSION}
        return Scorer(self.score, self.shown[:1], self.shown[1:], meanings=MEANINGS, **settings)

    def formats(self, reader: Reader, file_stem: str) -> Formats:
        """Return the task's files. ``file_stem`` is what the authors call them."""
        return Formats(reader.columns, reader.read, partial(self._write, reader, file_stem))

    def score(self, predictions: Predictions) -> Scores:
        """Score officially, and count the replies in which a quirk overrules a plain reading."""
        items, answers = predictions.items, self.answers(predictions)
        constant = dict.fromkeys((item.id for item in items), self.parse(self.majority_reply))
        majority, _ = self.figures(items, constant)
        metrics, statistics = self.figures(items, answers)
        answered = [item for item in items if item.id in answers]
        unparsed = sum(answers[item.id] in (None, []) for item in answered)
        is_raw = predictions.parsed is None
        overruled = [i.id for i in answered if is_raw and self._is_overruled(predictions.reply(i))]
        experts = self.expert_agreement(items)
        return Scores(
            metrics,
            {item.id: self.item_score(item, answers.get(item.id)) for item in items},
            statistics={self.shown[0]: statistics},
            details={
                "protocol": self.protocol,
                "route": "raw" if is_raw else "predictions",
                "n_unparsed": unparsed,
                "n_overruled_by_quirk": len(overruled),
                "majority_baseline": {key: majority[key] for key in self.shown},
                "expert_agreement": {k: v for k, v in experts.items() if k in self.shown},
            },
            warnings=_warnings(predictions, unparsed, overruled),
        )

    def _is_overruled(self, reply: str | None) -> bool:
        return self.plain_reading(reply) not in (None, self.parse(reply))

    def _write(
        self, reader: Reader, file_stem: str, predictions: Predictions, _: Scores
    ) -> dict[str, list[dict[str, Any]]]:
        """Write the scorer's prediction file, and the raw responses that the parser reads."""
        answers = self.answers(predictions)
        parsed, raw = [], []
        for item in predictions.items:
            row, answer = predictions.row(item), answers.get(item.id, self.parse(None))
            start = {reader.id_columns[0]: item.id} | ({"error": row.error} if row.failed else {})
            parsed.append(start | {reader.prediction_columns[0]: answer})
            raw.append(start | {"response_text": row.response or ""})
        return {f"{file_stem}_predictions.jsonl": parsed, f"{file_stem}_responses.jsonl": raw}


def _warnings(predictions: Predictions, unparsed: int, overruled: Sequence[str]) -> list[str]:
    items, warnings = predictions.items, []
    if unparsed:
        warnings.append(f"{unparsed} of {len(items)} replies are unparsed, and count as wrong.")
    if past := sum(not within_limits(text) for text in filter(None, map(predictions.reply, items))):
        warnings.append(
            f"{past} replies are past our limits on length or nesting, and are unparsed. "
            "The official parser has no such limits, and may read them."
        )
    if overruled:
        warnings.append(
            f"In {len(overruled)} replies, a quirk of the official parser overrules a plain "
            f"reading. The official reading is scored. The first, {overruled[0]}: "
            f"{str(predictions.rows[overruled[0]].response)[:120]!r}"
        )
    return warnings
