"""What an answer type defines: its references, its prompt, its parser, its metrics and chance."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, ClassVar

from vocaleval.evaluation.core.requests import Answers, Form
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.tasks.keys import Keys
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing
from vocaleval.loaders.labelled.labels import SEPARATORS

LETTERS = tuple(ascii_uppercase)

#: For each row, the columns that define its right answer. And the labels that all rows share.
References = tuple[list[dict[str, Any]], tuple[str, ...]]


@dataclass(frozen=True)
class AnswerType(ABC):
    """One task's answers.

    Attributes:
        keys: The task's keys.
        choices: The labels that all rows share, if there are any.
        is_reversed: True if the prompt lists the choices in reverse, as the audit does.
    """

    #: A sentence on each metric. The first is the primary one, unless the task names one.
    meanings: ClassVar[dict[str, str]]
    #: What an unparsed reply lacks, and what follows from that, to end "N replies ...".
    unparsed: ClassVar[str] = "name no single choice, so they are unparsed and count as wrong"
    #: The metric that is a mean of the rows' own scores. Gaps between groups are measured in it.
    item_metric: ClassVar[str] = "accuracy"
    #: The columns whose proportions a sample keeps.
    stratify_by: ClassVar[tuple[str, ...]] = ()
    #: True if the order of the choices is arbitrary, so that the audit may reverse it.
    is_reorderable: ClassVar[bool] = True

    keys: Keys
    choices: tuple[str, ...]
    is_reversed: bool = False

    @classmethod
    @abstractmethod
    def read(cls, keys: Keys, listing: Listing) -> References:
        """Check and return the data's right answers."""

    @property
    def metrics(self) -> dict[str, str]:
        """The meanings of this task's metrics."""
        return self.meanings

    @property
    def is_lettered(self) -> bool:
        """True if the prompt gives each choice a letter."""
        return False

    @property
    def settings(self) -> list[Any]:
        """Whatever changes the score of the same replies on the same labels."""
        return [*sorted(self.choices), *sorted(self.keys.aliases.items())]

    def in_order(self, choices: Sequence[str]) -> Sequence[str]:
        """Put choices in the prompt's order."""
        return choices[::-1] if self.is_reversed else choices

    @property
    def listing_names(self) -> set[str]:
        """The prompt's placeholders that list the choices."""
        return {"choices"} if self.choices else set()

    def placeholders(self, item: Item) -> dict[str, str]:
        """Return the text of those placeholders."""
        separator = "; " if any("," in choice for choice in self.choices) else ", "
        return dict.fromkeys(self.listing_names, separator.join(self.in_order(self.choices)))

    def offered(self, item: Item) -> tuple[str, ...]:
        """Return an item's choices. Nothing else about it may change how a reply is read."""
        return self.choices

    def answers(self, guesses: tuple[str, ...], item: Item | None = None) -> Answers:
        """Return what a reply about one item may be, or about any."""
        return Answers(self.choices, guesses)

    def form(self, item: Item) -> Form:
        """Return how a person answers."""
        return Form.of(self.choices)

    def is_label(self, text: str, item: Item) -> bool:
        """Tell whether some text gives an item's right answer, or starts to list those."""
        for given in (text, re.split(SEPARATORS, text)[0]):
            score = self.item_score(self.parse(given, item), item)
            if score.correct or score.label in (score.prediction, text):
                return True
        return False

    def target(self, item: Item) -> str:
        """Return a reply that gives an item's right answer, to train on."""
        return str(self.item_score(None, item).label)

    def stratum(self, item: Item) -> object:
        """Return what an item must share with those of another group that it is compared with."""
        return self.item_score(None, item).label

    @abstractmethod
    def guesses(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Return well-formed replies, of which the first is the best constant one."""

    @abstractmethod
    def chance(self, items: Sequence[Item]) -> dict[str, float]:
        """Return what guessing uniformly scores, on each metric where that is known."""

    @abstractmethod
    def parse(self, reply: str | None, item: Item) -> Any:
        """Return the answer that a reply gives, or None."""

    @abstractmethod
    def item_score(self, answer: Any, item: Item) -> ItemScore:
        """Set an answer beside the right one."""

    @abstractmethod
    def scores(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return the metrics, with ``n_rows`` and ``n_unparsed``."""

    @abstractmethod
    def statistics(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return each metric's per-item statistics."""


def lettered(choices: Sequence[str]) -> str:
    """Put each choice on a line of its own, after its letter."""
    return "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, choices, strict=False))
