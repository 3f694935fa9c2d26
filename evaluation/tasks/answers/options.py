"""Options that vary by row, as in a multiple-choice test."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.core.requests import Answers, Form
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.tasks.answers.base import LETTERS, AnswerType, References, lettered
from vocaleval.evaluation.tasks.keys import Keys
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.labelled import Listing
from vocaleval.loaders.labelled.labels import bare_key, cell_text, listed_cell, split_cells
from vocaleval.loaders.tables import Row
from vocaleval.metrics.labels import label_key
from vocaleval.metrics.replies import read_option
from vocaleval.metrics.uncertainty.clustered import ratios

_USUAL_COLUMNS = ("choices", "options")
_OWN_LETTER = re.compile(r"\(?([A-Za-z])[.):]\s+(.+)", re.DOTALL)
_METRICS = {"accuracy": "The share of all questions that are answered with the right option."}


@dataclass(frozen=True)
class RowOptions(AnswerType):
    """An item has its ``options``, and the right one's text as its ``label``.

    An answer is an option's letter in the data's order, whichever order the prompt has.
    """

    meanings = _METRICS
    unparsed = "give no single option, so they are unparsed and count as wrong"

    @classmethod
    def read(cls, keys: Keys, listing: Listing) -> References:
        """Read each row's options. The labels are all texts, or all letters, or all positions."""
        rows = listing.rows
        if len(keys.options) == 1:
            written = split_cells(rows, keys.options[0])
        else:
            written = [list(filter(None, map(row.text, keys.options))) for row in rows]
        for row, own in zip(rows, written, strict=True):
            if not 2 <= len(own) <= len(LETTERS):
                raise InputError(
                    f"{row.where} has {len(own)} option(s) in {', '.join(keys.options)}, and needs "
                    f"2 to {len(LETTERS)}. Correct the row, or the task's options."
                )
        options = list(map(_without_letters, written))
        places = _right_places(rows, keys.label, written, options)
        pairs = zip(options, places, strict=True)
        references = [{"label": own[at], "options": own} for own, at in pairs]
        return references, LETTERS[: max(map(len, options))]

    @property
    def is_lettered(self) -> bool:
        """Options always are."""
        return True

    @property
    def listing_names(self) -> set[str]:
        """A single column of options stands for them too."""
        own = self.keys.options if len(self.keys.options) == 1 else []
        return {*_USUAL_COLUMNS, "lettered_choices", *own}

    def placeholders(self, item: Item) -> dict[str, str]:
        """List the row's options."""
        return dict.fromkeys(self.listing_names, lettered(self.in_order(item.columns["options"])))

    def offered(self, item: Item) -> tuple[str, ...]:
        """Return the row's options."""
        return tuple(item.columns["options"])

    def answers(self, guesses: tuple[str, ...], item: Item | None = None) -> Answers:
        """Return the letters that the row has."""
        letters = self.choices if item is None else _letters(item)
        return Answers(letters, tuple(letter for letter in guesses if letter in letters))

    def form(self, item: Item) -> Form:
        """Show each option after its letter."""
        pairs = zip(LETTERS, item.columns["options"], strict=False)
        return Form({f"{letter}. {text}": letter for letter, text in pairs})

    def target(self, item: Item) -> str:
        """Return the first right letter."""
        return self.in_order(_letters(item))[LETTERS.index(_accepted(item)[0])]

    def guesses(self, items: Sequence[Item]) -> tuple[str, ...]:
        """Return the letters, starting with the one that is most often right."""
        counts = Counter(letter for item in items for letter in _accepted(item))
        return tuple(sorted(LETTERS, key=lambda letter: -counts[letter]))

    def chance(self, items: Sequence[Item]) -> dict[str, float]:
        """Take the mean over the rows. A right option that is repeated counts each time."""
        return {"accuracy": fmean(len(_accepted(i)) / len(_letters(i)) for i in items)}

    def parse(self, reply: str | None, item: Item) -> str | None:
        """Read an option's letter or its text."""
        at = read_option(reply, self.in_order(item.columns["options"]))
        return None if at is None else self.in_order(_letters(item))[at]

    def item_score(self, answer: str | None, item: Item) -> ItemScore:
        """Leave ``accepted`` empty, since a letter is no class."""
        return ItemScore(answer, " or ".join(_accepted(item)), answer in _accepted(item))

    def scores(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return the accuracy over all rows."""
        correct = sum(_are_right(answers, items))
        counts = {"n_rows": len(items), "n_correct": correct, "n_unparsed": answers.count(None)}
        return {"accuracy": correct / len(items), **counts}

    def statistics(self, answers: Sequence[Any], items: Sequence[Item]) -> dict[str, Any]:
        """Return whether each answer is right."""
        return {"accuracy": ratios(_are_right(answers, items), 1)}


def unnamed_options(keys: Keys, rows: Sequence[Row]) -> list[str]:
    """Return a column of lists with a usual name, unless it only repeats the task's labels."""
    for column in _USUAL_COLUMNS:
        lists = [tuple(listed_cell(row, column) or ()) for row in rows]
        if column == keys.label or 2 * sum(map(bool, lists)) <= len(rows):
            continue
        labels = {label_key(str(row.values.get(keys.label))) for row in rows}
        if len(set(lists)) > 1 or not labels <= set(map(label_key, lists[0])):
            return [column]
    return []


def _letters(item: Item) -> tuple[str, ...]:
    return LETTERS[: len(item.columns["options"])]


def _accepted(item: Item) -> list[str]:
    label, options = item.columns["label"], item.columns["options"]
    return [letter for letter, text in zip(LETTERS, options, strict=False) if text == label]


def _are_right(answers: Sequence[str | None], items: Sequence[Item]) -> list[bool]:
    return [answer in _accepted(item) for answer, item in zip(answers, items, strict=True)]


def _without_letters(options: list[str]) -> list[str]:
    """Remove the data's own letters, as in "(A) Rain", which would not follow a reordering."""
    texts = []
    for letter, option in zip(LETTERS, options, strict=False):
        if not (match := _OWN_LETTER.fullmatch(option)) or match[1].upper() != letter:
            return options
        texts.append(match[2])
    return texts


def _right_places(
    rows: Sequence[Row], column: str, written: Sequence[list[str]], options: Sequence[list[str]]
) -> list[int]:
    """Find each label among its row's options, in the one way that fits the whole table."""
    labels = [cell_text(row, column, is_needed=True) for row in rows]
    counts = list(map(len, options))
    offers = {
        "text": options,
        "lettered text": written,
        "letter": [LETTERS[:count] for count in counts],
        "from 0": [[str(at) for at in range(count)] for count in counts],
        "from 1": [[str(at + 1) for at in range(count)] for count in counts],
    }
    ways = {name: list(map(_place, labels, offered)) for name, offered in offers.items()}
    best = min(ways, key=lambda name: ways[name].count(-1))
    if -1 in (places := ways[best]):
        at = places.index(-1)
        raise InputError(
            f"{rows[at].where}: {column} is {labels[at]!r:.80}, which is none of the row's options "
            f"({'; '.join(offers[best][at]):.300}). Give every row's answer in one way: as the "
            "option's text, or as its letter."
        )
    if best == "from 0" and -1 not in ways["from 1"]:
        raise InputError(
            f"{rows[0].where}: {column} may count the options from 0 or from 1. Give each answer "
            "as the option's text, or as its letter."
        )
    return places


def _place(label: str, options: Sequence[str]) -> int:
    """Prefer the exact spelling, since options may differ only in case or punctuation."""
    for key in (str, label_key, bare_key):
        if key(label) in (keys := list(map(key, options))):
            return keys.index(key(label))
    return -1
