"""A run's examples: which to show, and as much of their audio and text as a page can hold."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import ItemScore
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.report.media import Media, media_of
from vocaleval.loaders.dataset import Dataset, Item
from vocaleval.loaders.selection import balanced_order

_log = logging.getLogger("vocaleval")

_MAX_CARDS = 120
_MAX_CHARACTERS = 20_000  # Of one reply.
_MAX_TOO_LARGE = 3  # After so many clips that do not fit, the rest are not tried.
_ROW_BYTES, _CARD_BYTES = 100, 900  # The markup around the text.
_OUTCOMES = {True: "right", False: "wrong", None: "answered"}
_UNAVAILABLE, _LEFT_OUT = "not available", "left out, to keep the page small"


@dataclass(frozen=True)
class Example:
    """One item.

    Attributes:
        item: The item.
        score: Its prediction and label.
        outcome: ``wrong``, ``unparsed``, ``failed``, ``right`` or ``answered``.
        reply: The reply, or the error.
        group: What the page can filter it by, besides its outcome and its text.
        prompt: The prompt, for a card whose prompt is still available.
        media: The audio, for a card that has room for it.
        no_audio: Otherwise, the reason.
    """

    item: Item
    score: ItemScore
    outcome: str
    reply: str
    group: str
    prompt: str | None = None
    media: Sequence[Media] = ()
    no_audio: str = ""


@dataclass
class Examples:
    """``cards`` are shown in full. ``rows`` are the other replies, of which some may not fit."""

    cards: list[Example] = field(default_factory=list)
    rows: list[Example] = field(default_factory=list)
    left_out: int = 0


@dataclass(frozen=True)
class Allowance:
    """One run's share of a page, in bytes, and whether withheld audio may be embedded."""

    text: int
    audio: int
    all_audio: bool = False


def examples_of(run: ScoredRun, data: Any, allowance: Allowance) -> Examples:
    """Choose the examples, mistakes first. ``data`` says where the data is, if it has moved."""
    everything = list(_described(run))
    mistakes = [e for e in everything if e.outcome not in ("right", "answered")]
    others = [e for e in everything if e.outcome in ("right", "answered")]
    first, then = _spread(run, mistakes), _spread(run, others)
    # The last fifth is kept for right answers, which the filter would otherwise never find.
    first = first[: max(_MAX_CARDS * 4 // 5, _MAX_CARDS - len(then))]

    dataset = _with_audio_files(run, data)
    playable, has_prompt = {item.id: item for item in dataset.items}, _has_prompt(run, dataset)
    found, room = Examples(), allowance.text
    for example in [*first, *then][:_MAX_CARDS]:
        item = playable[example.item.id]
        prompt = run.task.prompt.question(item).text if has_prompt else None
        if (
            size := _CARD_BYTES + _bytes(prompt, example.score.statements, *_cells(example))
        ) <= room:
            found.cards.append(replace(example, item=item, prompt=prompt))
            room -= size
    if allowance.audio:
        found.cards = list(_with_media(found.cards, run, dataset, allowance))

    shown = {card.item.id for card in found.cards}
    for example in (e for e in (*mistakes, *others) if e.item.id not in shown):
        if (size := _ROW_BYTES + _bytes(example.group, *_cells(example))) <= room:
            found.rows.append(example)
            room -= size
        else:
            found.left_out += 1
    return found


def _described(run: ScoredRun) -> Iterator[Example]:
    column = next(iter((*run.scores.groups, *run.task.sampling.stratify_by)), "")
    for item in run.predictions.items:
        if (row := run.predictions.rows.get(item.id)) is None:
            continue
        score = run.scores.items[item.id]
        outcome = "unparsed" if score.prediction is None else _OUTCOMES[score.correct]
        text = str(row.error if row.failed else row.response)
        if (extra := len(text) - _MAX_CHARACTERS) > 0:
            text = f"{text[:_MAX_CHARACTERS]} [and {extra:,} characters more]"
        group = str(item.columns.get(column) or "")
        yield Example(item, score, "failed" if row.failed else outcome, text, group)


def _spread(run: ScoredRun, examples: Sequence[Example]) -> list[Example]:
    if not examples:
        return []
    by_id, sampling = {example.item.id: example for example in examples}, run.task.sampling
    items = [example.item for example in examples]
    order = balanced_order(items, sampling.stratify_by[:2], sampling.cluster_by)
    return [by_id[item.id] for item in islice(order, _MAX_CARDS)]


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


def _with_media(
    cards: Sequence[Example], run: ScoredRun, dataset: Dataset, allowance: Allowance
) -> Iterator[Example]:
    room, too_large, is_reachable, has_warned = allowance.audio, 0, True, False
    for card in cards:
        media: list[Media] = []
        if too_large >= _MAX_TOO_LARGE:
            reason = _LEFT_OUT
        elif not (card.item.audio and is_reachable):
            reason = _UNAVAILABLE
        elif not (allowance.all_audio or run.task.dataset.may_share(card.item)):
            reason = "not redistributed by the benchmark; --all-audio embeds it"
        else:
            try:
                media, reason = _media(card.item, run, dataset)
            except InputError as error:
                if not has_warned:
                    remedy = "If the data has moved, pass --data."
                    _log.warning("Examples of %s lack audio. %s %s", run.label, error, remedy)
                reason, has_warned = _UNAVAILABLE, True
            except RunError as error:
                reason, is_reachable = _UNAVAILABLE, False
                _log.warning("The examples of %s have no audio: %s", run.label, error)
        if (size := sum(map(len, media))) > room:
            media, reason, size, too_large = [], _LEFT_OUT, 0, too_large + 1
        room -= size
        yield replace(card, media=media, no_audio=reason)


def _media(item: Item, run: ScoredRun, dataset: Dataset) -> tuple[list[Media], str]:
    audio = load_audio(item.audio, dataset.source)
    if run.predictions.rows[item.id].audio_hash not in (None, audio.hash):
        return [], "not the same as when the model heard it"
    return list(map(media_of, audio.clips)), ""


def _cells(example: Example) -> tuple[str | None, ...]:
    score = example.score
    return example.item.id, example.outcome, example.reply, score.prediction, score.label


def _bytes(*values: Any) -> int:
    """Return the size of some text on the page, where one character may become five."""
    text = "".join(str(value) for value in values if value)
    return len(text.encode("utf-8", "replace")) + 4 * sum(map(text.count, "<>&\"'"))
