"""Any number of labels out of a fixed set."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from statistics import fmean
from typing import Any

from vocaleval.evaluation.core.requests import Answers, Form
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.tasks.answers.base import AnswerType, References
from vocaleval.evaluation.tasks.answers.lookalikes import require_one_separator
from vocaleval.evaluation.tasks.keys import Keys
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing
from vocaleval.loaders.labelled.labels import read_labels, split_cells
from vocaleval.metrics import multilabel
from vocaleval.metrics.labels import label_key
from vocaleval.metrics.replies import LabelsParser

_NO_LABELS = {"none", "-", "--", "\N{EM DASH}"}
_METRICS = {
    "micro_f1": "F1 over all the labels of all the recordings together.",
    "macro_f1": "The mean F1 of the labels, so that a rare one counts as much as any other.",
    "exact_match": "The share of recordings that get all of their labels, and no other.",
}


@dataclass(frozen=True)
class MultiLabel(AnswerType):
    """An item's ``label`` is a list in the order of the choices, and may be empty."""

    meanings = _METRICS
    item_metric = "exact_match"
    unparsed = "give no list of labels, so they are unparsed and count as wrong"

    @classmethod
    def read(cls, keys: Keys, listing: Listing) -> References:
        """Read each row's labels. An empty cell has none, like "none" or "-" if no choice is so."""
        known = [*(keys.choices or listing.label_names), *keys.aliases]
        written = split_cells(listing.rows, keys.label, known)
        absent = _NO_LABELS - set(map(label_key, known))
        written = [[] if set(map(label_key, own)) <= absent else own for own in written]
        if not (keys.choices or listing.label_names):
            require_one_separator(listing, written)
        labels, choices = read_labels(listing, written, keys.label, keys.choices, keys.aliases)
        return [{"label": sorted(own, key=choices.index)} for own in labels], choices

    def answers(self, guesses: tuple[str, ...], item: Item | None = None) -> Answers:
        """Offer no ``choices``, since the answer is not one of them."""
        return Answers((), guesses)

    def form(self, item: Item) -> Form:
        """Offer each label on its own."""
        return Form.of(self.choices, takes_several=True)

    def guesses(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Start with the commonest labels, as many as give the highest micro-F1."""
        counts = Counter(label for own in _references(items) for label in own)
        labels = sorted(self.choices, key=lambda choice: -counts[choice])
        hits = accumulate(counts[label] for label in labels)
        f1 = [hit / (size * len(items) + counts.total()) for size, hit in enumerate(hits, 1)]
        lists = [labels[: f1.index(max(f1)) + 1], *([label] for label in labels)]
        return tuple(dict.fromkeys(json.dumps(own, ensure_ascii=False) for own in lists))

    def chance(self, items: Sequence[Item]) -> dict[str, float]:
        """Toss a coin for each label, and take F1 from the counts that are expected."""
        counts = Counter(label for own in _references(items) for label in own)
        half = len(items) / 2
        return {
            "micro_f1": counts.total() / (counts.total() + half * len(self.choices)),
            "macro_f1": fmean([count / (count + half) for count in counts.values()] or [0]),
            "exact_match": 0.5 ** len(self.choices),
        }

    def parse(self, reply: str | None, item: Item) -> frozenset[str] | None:
        """Read the labels that a reply affirms."""
        return self._parser(reply)

    def item_score(self, answer: frozenset[str] | None, item: Item) -> ItemScore:
        """Only an exact match is right."""
        labels = item.columns["label"]
        shown = None if answer is None else self._text(answer)
        return ItemScore(shown, self._text(labels), answer == frozenset(labels), topics=labels)

    def scores(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return both kinds of F1, and exact match."""
        return multilabel.scores(answers, _references(items), self.choices)

    def statistics(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return their statistics."""
        return multilabel.statistics(answers, _references(items), self.choices)

    @cached_property
    def _parser(self) -> LabelsParser:
        return LabelsParser(self.choices, self.keys.aliases)

    def _text(self, labels: Collection[str]) -> str:
        return "; ".join(choice for choice in self.choices if choice in labels) or "none"


def _references(items: Sequence[Item]) -> list[frozenset[str]]:
    return [frozenset(item.columns["label"]) for item in items]
