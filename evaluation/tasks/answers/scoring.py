"""Scoring any type of answer: overall, in each breakdown, and beside its baseline and chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vocaleval._errors import unknown_name
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.scores import Predictions, Scores
from vocaleval.evaluation.core.task import Scorer
from vocaleval.evaluation.tasks.answers.base import AnswerType
from vocaleval.loaders.dataset import Item
from vocaleval.metrics.groups import positions_by
from vocaleval.metrics.replies import PARSER_VERSION

_COUNTS = {
    "n_unparsed": "The number of replies from which no answer could be read.",
    "n_rows": "The number of recordings.",
}


@dataclass(frozen=True)
class Scoring:
    """Scores every item, also one whose reply is unparsed.

    Attributes:
        kind: The task's answers.
        cluster_by: The column whose items are not independent, in place of the speaker.
        breakdowns: The columns that get the metrics for each of their values.
    """

    kind: AnswerType
    cluster_by: str | None
    breakdowns: Sequence[str]

    @property
    def metrics(self) -> list[str]:
        """The metrics' names, the primary one first."""
        names = list(self.kind.metrics)
        if (primary := self.kind.keys.metric or names[0]) not in names:
            raise unknown_name("metric", primary, names)
        return list(dict.fromkeys([primary, *names]))

    def scorer(self) -> Scorer:
        """Return the task's scorer."""
        primary, *others = self.metrics
        return Scorer(
            self.score,
            primary=(primary,),
            secondary=(*others, *_COUNTS),
            unanswered=None,
            parser=self.kind.keys.type,
            parser_version=PARSER_VERSION,
            meanings=self.kind.metrics | _COUNTS,
        )

    def score(self, predictions: Predictions) -> Scores:
        """Parse each reply, and compute the metrics."""
        kind, items, names = self.kind, predictions.items, self.metrics
        replies = [predictions.reply(item) for item in items]
        answers = self._parsed(replies, items)
        statistics = kind.statistics(answers, items)
        clusters = predictions.clusters(self.cluster_by)
        groups = {c: positions_by((item.columns for item in items), c) for c in self.breakdowns}
        signature = {"choices": digest(kind.settings)[:7]}
        if names[0] != next(iter(kind.metrics)):
            signature["metric"] = names[0]
        return Scores(
            kind.scores(answers, items),
            {i.id: kind.item_score(answer, i) for i, answer in zip(items, answers, strict=True)},
            statistics={n: clusters.statistics(statistics[n]) for n in names},
            groups=groups,
            item_metric=kind.item_metric if groups else None,
            strata=[kind.stratum(item) for item in items] if groups else (),
            breakdowns={
                f"by_{column}": {
                    name: self._part(answers, items, at) for name, at in sorted(parts.items())
                }
                for column, parts in groups.items()
            },
            details={
                "majority_baseline": self._baseline(items),
                "chance": kind.chance(items).get(names[0]),
            },
            warnings=self._unparsed_warning(replies, answers),
            signature=signature,
        )

    def _parsed(self, replies: Sequence[str | None], items: Sequence[Item]) -> list[Any]:
        """Read a reply once for all the items that offer the same choices."""
        known: dict[object, Any] = {}
        answers = []
        for reply, item in zip(replies, items, strict=True):
            if (key := (reply, self.kind.offered(item))) not in known:
                known[key] = self.kind.parse(reply, item)
            answers.append(known[key])
        return answers

    def _baseline(self, items: Sequence[Item]) -> dict[str, float]:
        kind, guesses = self.kind, self.kind.guesses(items)
        replies = [kind.answers(guesses, item).guesses[0] for item in items]
        scores = kind.scores(self._parsed(replies, items), items)
        return {name: scores[name] for name in self.metrics}

    def _part(
        self, answers: Sequence[Any], items: Sequence[Item], positions: Sequence[int]
    ) -> dict[str, Any]:
        """Keep the numbers. A matrix for each of many groups would swell ``results.json``."""
        scores = self.kind.scores(
            [answers[at] for at in positions], [items[at] for at in positions]
        )
        return {key: value for key, value in scores.items() if not isinstance(value, dict)}

    def _unparsed_warning(self, replies: Sequence[str | None], answers: Sequence[Any]) -> list[str]:
        pairs = zip(replies, answers, strict=True)
        unparsed = [reply for reply, answer in pairs if reply is not None and answer is None]
        if not unparsed:
            return []
        return [
            f"{len(unparsed)} of {len(replies)} replies {self.kind.unparsed}. The first: "
            f"{unparsed[0][:120]!r}"
        ]
