"""A run's answers as the report lists them, and which of them are shown in full."""

import logging
import zlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.report.media import Media
from vocaleval.evaluation.report.value import Twins
from vocaleval.evaluation.tasks.conditioned import stored_condition
from vocaleval.loaders.conditions import Condition
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.selection import balanced_order
from vocaleval.metrics.groups import UNKNOWN

_log = logging.getLogger("vocaleval")

MISTAKES = ("wrong", "unparsed", "failed")
_OUTCOMES = {True: "right", False: "wrong", None: "answered"}
_MAX_CARDS, _LEAST_CARDS = 120, 6
_MAX_CHARACTERS = 20_000  # Of one reply.
_CARD_BYTES = 900  # The markup around a card's text.
_SHORT_SECONDS = 10  # Clips up to this long take too little room to choose between.


@dataclass(frozen=True, eq=False)
class Example:
    """One item's answer.

    Attributes:
        item: The item.
        score: Its prediction and label.
        outcome: One of ``MISTAKES``, ``right``, or ``answered`` where no answer is right.
        reply: The reply, or the error.
        answers: If people answered, each listener's score. The item is a mistake if any is one,
            and ``score`` is of the commonest answer.
    """

    item: Item
    score: ItemScore
    outcome: str
    reply: str
    answers: Mapping[str, ItemScore] = field(default_factory=dict)


@dataclass(frozen=True)
class Player:
    """A clip on a card. The page holds its bytes once, and other cards refer to those by name."""

    media: Media
    name: str
    is_copy: bool


@dataclass
class Card:
    """An example in full.

    Attributes:
        example: The example.
        row: Its position among the run's examples.
        playable: Its item with the audio's files, which scoring did not need.
        prompt: The prompt, if the task still gives the one that was sent.
        transcript: What a cascade heard, unless the audio may not be shared.
        is_sampler: True for the few cards that between them have a clip in every category.
        players: Its audio, once there is room for it.
        no_audio: Otherwise, the reason.
    """

    example: Example
    row: int
    playable: Item
    prompt: str | None
    transcript: str | None = None
    is_sampler: bool = False
    players: Sequence[Player] = ()
    no_audio: str = ""

    @property
    def size(self) -> int:
        """About how many bytes its text takes on the page."""
        score = self.example.score
        texts = (
            self.prompt,
            self.transcript,
            self.example.reply,
            score.statements or [score.prediction, score.label],
        )
        return _CARD_BYTES + text_bytes("".join(map(str, texts)))


@dataclass
class Examples:
    """All of a run's examples, and the cards of some. ``dataset`` says where their audio is."""

    run: ScoredRun
    dataset: Dataset
    rows: list[Example]
    cards: list[Card] = field(default_factory=list)

    def cells(self, column: str) -> list[str]:
        """Return each row's value in a column. An empty one has the name that breakdowns use."""
        found = (row.item.columns.get(column) for row in self.rows)
        texts = [str(cell) if isinstance(cell, str | int) else "" for cell in found]
        return [text or UNKNOWN for text in texts] if any(texts) else texts

    def categories(self) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
        """Yield each thing that the task itself sorts rows by, with every row's values."""
        for column in self.run.scores.groups:
            yield column, [(cell,) if cell else () for cell in self.cells(column)]
        labels = [tuple(row.score.accepted or row.score.topics) for row in self.rows]
        if any(labels):
            pairs = zip(self.rows, labels, strict=True)
            labels = [own or (() if row.outcome == "failed" else ("none",)) for row, own in pairs]
            yield self.run.task.info.label_noun, labels
        yield "fault", list(map(_faults, self.rows))

    def keep_cards_within(self, room: int) -> int:
        """Drop the last cards until their text fits, and return its size."""
        size = sum(card.size for card in self.cards)
        while len(self.cards) > _LEAST_CARDS and size > room:
            size -= self.cards.pop().size
        return size


def examples_of(run: ScoredRun, data: Any, sampled: set[Hashable], *, all_audio: bool) -> Examples:
    """Describe every answer, and make cards, mistakes first.

    Args:
        run: The run.
        data: Where its data is, if that has moved.
        sampled: The audio of the page's samplers so far. This run's is added.
        all_audio: True if the page may play what a benchmark does not redistribute.
    """
    # Any stretch of this order is spread over the categories, and all runs on the items share it.
    rows = sorted(_described(run), key=lambda example: zlib.crc32(ascii(example.item.id).encode()))
    first = _spread(run, [row for row in rows if row.outcome in MISTAKES])
    then = _spread(run, [row for row in rows if row.outcome not in MISTAKES])
    if is_rating := run.task.scorer.parser == "rating":  # The furthest off stand in for mistakes.
        rows.sort(key=_error, reverse=True)
        then = [row.item.id for row in rows if row.outcome not in MISTAKES]
    # The last fifth is kept for right answers, so that there are some to listen to.
    first = first[: max(_MAX_CARDS * 4 // 5, _MAX_CARDS - len(then))]

    found = Examples(run, _with_audio_files(run, data), rows)
    playable, has_prompt = {i.id: i for i in found.dataset.items}, _has_prompt(run, found.dataset)
    may_share = run.task.dataset.may_share
    audio = {name: i.audio for name, i in playable.items() if all_audio or may_share(i)}
    samplers = list(islice(_samplers(found, audio, sampled), _MAX_CARDS // 2))
    positions = {row.item.id: position for position, row in enumerate(rows)}
    for name in islice(dict.fromkeys([*samplers, *first, *then]), _MAX_CARDS):
        prompt = run.task.prompt.question(playable[name]).text if has_prompt else None
        if prompt and run.predictions.listeners and (form := run.task.prompt.form):
            prompt = form(playable[name]).text or prompt
        heard, at = _changed(playable[name], run.task.condition), positions[name]
        words = run.predictions.rows[name].transcript if may_share(heard) else None
        found.cards.append(Card(rows[at], at, heard, prompt, words, name in samplers))
    found.cards.sort(
        key=lambda card: card.row if is_rating else card.example.outcome not in MISTAKES
    )
    return found


def twins_of(twins: Twins) -> Examples | None:
    """Make a card of each version of an item, unless its run can no longer be read."""
    try:
        run = twins.run.open()
    except (InputError, RunError) as error:
        _log.warning("The clips of %s cannot be played: %s", twins.run.label, error)
        return None
    found = Examples(run, _with_audio_files(run, twins.run.data), [])
    item = next((item for item in found.dataset.items if item.id == twins.item), None)
    if item is None or (score := run.scores.items.get(item.id)) is None:
        return None
    for at, (name, answer) in enumerate(twins.versions):
        example = Example(item, score._replace(prediction=answer), "answered", "")
        heard = _changed(item, stored_condition(name) if name else None)
        found.cards.append(Card(example, at, heard, None))
    return found


def text_bytes(text: str) -> int:
    """Return the size of some text on the page, where one character may become six."""
    return len(text.encode("utf-8", "replace")) + 5 * sum(map(text.count, "<>&\"'")) + 3


def _changed(item: Item, condition: Condition | None) -> Item:
    return replace(item, audio=tuple(replace(clip, condition=condition) for clip in item.audio))


def _described(run: ScoredRun) -> Iterator[Example]:
    for item in run.predictions.selection:
        if (row := run.predictions.rows.get(item.id)) is None:
            continue
        score = run.scores.items.get(item.id) or ItemScore(None, item.columns.get("label"), None)
        answers = run.scores.answers.get(item.id, {})
        outcome = next(
            (o for o in map(_outcome, answers.values()) if o in MISTAKES), _outcome(score)
        )
        text = str(row.error if row.failed else row.response)
        if (extra := len(text) - _MAX_CHARACTERS) > 0:
            text = f"{text[:_MAX_CHARACTERS]} [and {extra:,} characters more]"
        yield Example(item, score, "failed" if row.failed else outcome, text, answers)


def _outcome(score: ItemScore) -> str:
    correct = score.correct if score.faults is None else not score.faults
    return "unparsed" if score.prediction is None else _OUTCOMES[correct]


def _error(row: Example) -> float:
    scores = row.answers.values() or [row.score]
    return fmean(abs(float(s.prediction or "inf") - float(s.label or 0)) for s in scores)


def _faults(row: Example) -> tuple[str, ...]:
    """Return the judge's unfavourable verdicts, which a reply that is right overall may have."""
    lines = (line for side in (row.score.statements or {}).values() for line in side)
    verdicts = (verdict for line in lines for verdict in line.verdicts)
    # A verdict's first word is its label, and any others are the claims that it refers to.
    return tuple(sorted({text.split()[0] for text, is_favourable in verdicts if not is_favourable}))


def _samplers(
    found: Examples, audio: Mapping[str, Hashable], sampled: set[Hashable]
) -> Iterator[str]:
    """Yield the ids of a few rows that can be played, and that leave no category out.

    Each category gets a mistake if it has one. This is a greedy set cover, in which a clip costs
    its length, or nothing if the page has it already.
    """
    left: dict[Example, set[tuple[str, str]]] = {
        row: set() for row in found.rows if audio.get(row.item.id) and row.outcome != "failed"
    }
    for name, cells in found.categories():
        for row, values in zip(found.rows, cells, strict=True):
            left.get(row, set()).update((name, value) for value in values)

    def merit(row: Example) -> tuple[bool, bool, float]:
        seconds = max(found.run.predictions.rows[row.item.id].audio_seconds or 0, _SHORT_SECONDS)
        return row.outcome in MISTAKES, audio[row.item.id] in sampled, len(left[row]) / seconds

    while left:
        best = max(left, key=merit)
        sampled.add(audio[best.item.id])
        yield best.item.id
        left = {row: rest for row, own in left.items() if (rest := own - left[best])}


def _spread(run: ScoredRun, examples: Sequence[Example]) -> list[str]:
    """Return the ids of a balanced sample. Failed requests, which have no reply, come last."""
    if not examples:
        return []
    sampling, rows = run.task.sampling, run.predictions.rows
    items = [example.item for example in examples]
    order = balanced_order(items, sampling.stratify_by[:2], sampling.in_turn or "id")
    ids = [item.id for item in islice(order, 4 * _MAX_CARDS)]
    return sorted(ids, key=lambda name: rows[name].failed)[:_MAX_CARDS]


def _with_audio_files(run: ScoredRun, data: Any) -> Dataset:
    """Load the data again with its audio, which scoring did not need."""
    if data is None and run.task.info.definition is None:
        if run.dataset.source.is_in_memory:
            return run.dataset
        data = str(run.dataset.source)
    try:
        dataset = run.task.dataset.load(data, True)
    except (InputError, RunError) as error:
        _log.warning("The examples of %s are incomplete: %s", run.label, error)
        return run.dataset
    has_all = {item.id for item in dataset.items} >= run.scores.items.keys()
    return dataset if has_all else run.dataset


def _has_prompt(run: ScoredRun, dataset: Dataset) -> bool:
    """Tell whether the task still gives the very prompts that the run sent."""
    try:
        return run.record is not None and (
            run.task.prompt.hash(dataset) == run.record["prompt"]["sha256"]
        )
    except (InputError, RunError) as error:
        _log.warning("The examples of %s have no prompts: %s", run.label, error)
        return False
