"""One label out of a fixed set. A row may accept several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.requests import Answers, Form
from vocaleval.evaluation.core.scores import ItemScore, choice_score
from vocaleval.evaluation.tasks import templates
from vocaleval.evaluation.tasks.answers.base import LETTERS, AnswerType, References, lettered
from vocaleval.evaluation.tasks.answers.lookalikes import require_plain_labels
from vocaleval.evaluation.tasks.keys import Keys
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing
from vocaleval.loaders.labelled.labels import accepted_labels, read_labels
from vocaleval.metrics import classification
from vocaleval.metrics.replies import ChoiceParser, read_option

_LETTERED = "lettered_choices"
_METRICS = {
    "accuracy": "The share of all recordings that are answered with the right label.",
    "macro_f1": "The mean F1 of the labels, so that a rare one counts as much as any other.",
    "uar": "Unweighted average recall: the mean over the labels of the share that is found.",
    "weighted_f1": "The mean F1 of the labels, each weighted by its number of recordings.",
}


@dataclass(frozen=True)
class OneLabel(AnswerType):
    """An item's ``label`` is text, or a list in every item if any row accepts several."""

    meanings = _METRICS
    stratify_by = ("label",)

    @classmethod
    def read(cls, keys: Keys, listing: Listing) -> References:
        """Read the labels. Only a task that lists its choices can have several in a row."""
        written = [
            accepted_labels(row, keys.label, [*keys.choices, *keys.aliases] if keys.choices else ())
            for row in listing.rows
        ]
        if not keys.choices:
            require_plain_labels(keys, listing, written)
        labels, choices = read_labels(listing, written, keys.label, keys.choices, keys.aliases)
        if _LETTERED in templates.placeholders(keys.prompt) and len(choices) > len(LETTERS):
            raise InputError(f"{len(choices)} choices are too many to letter. Use {{choices}}.")
        has_several = any(len(own) > 1 for own in labels)
        return [{"label": own if has_several else own[0]} for own in labels], choices

    @cached_property
    def is_lettered(self) -> bool:
        """True if the prompt has ``{lettered_choices}``."""
        return _LETTERED in templates.placeholders(self.keys.prompt)

    @property
    def listing_names(self) -> set[str]:
        """The choices can be listed with or without letters."""
        return {"choices", _LETTERED}

    def placeholders(self, item: Item) -> dict[str, str]:
        """Add the choices with letters."""
        return super().placeholders(item) | {_LETTERED: lettered(self.in_order(self.choices))}

    def answers(self, guesses: tuple[str, ...], item: Item | None = None) -> Answers:
        """If the choices have letters, a letter's likelihood stands for its choice."""
        letters = self.in_order(LETTERS[: len(self.choices)]) if self.is_lettered else ()
        return Answers(self.choices, guesses, continuations=tuple(letters))

    def form(self, item: Item) -> Form:
        """Reply with the letter where there is one, since a label may itself be a letter."""
        return Form(dict(zip(self.choices, self.answers(()).scored, strict=True)))

    def target(self, item: Item) -> str:
        """Return the first label that the row accepts, or its letter."""
        return self.answers(()).scored[self.choices.index(_accepted(item)[0])]

    def guesses(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Return the labels, the most frequent first."""
        counts = Counter(label for item in items for label in _accepted(item))
        return tuple(sorted(self.choices, key=lambda choice: -counts[choice]))

    def chance(self, items: Sequence[Item]) -> dict[str, float]:
        """Take F1 from the counts that are expected."""
        guessed = 1 / len(self.choices)
        counts = Counter(label for item in items for label in _accepted(item))
        shares = [count / len(items) for count in counts.values()]
        f1 = [2 * share * guessed / (share + guessed) for share in shares]
        return {
            "accuracy": guessed * counts.total() / len(items),
            "macro_f1": fmean(f1),
            "uar": guessed,
            "weighted_f1": fmean(f1, shares),
        }

    def parse(self, reply: str | None, item: Item) -> str | None:
        """Read a label, or where the choices have letters, a label or its letter."""
        if not self.is_lettered:
            return self._parser(reply)
        shown = self.in_order(self.choices)
        return None if (at := read_option(reply, shown)) is None else shown[at]

    def item_score(self, answer: str | None, item: Item) -> ItemScore:
        """Accept any of the row's labels."""
        return choice_score(answer, *_accepted(item))

    def scores(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return the metrics of classification."""
        return classification.scores(answers, list(map(_accepted, items)), self.choices)

    def statistics(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return their statistics."""
        return classification.statistics(answers, list(map(_accepted, items)), self.choices)

    @cached_property
    def _parser(self) -> ChoiceParser:
        return ChoiceParser(self.choices, self.keys.aliases)


def _accepted(item: Item) -> tuple[str, ...]:
    label = item.columns["label"]
    return (label,) if isinstance(label, str) else tuple(label)
