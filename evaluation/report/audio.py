"""Filling the room that is left on a page with the cards' audio."""

import logging
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.inference.jobs import load_audio
from vocaleval.evaluation.report.examples import Card, Examples, Player
from vocaleval.evaluation.report.media import media_of
from vocaleval.evaluation.tasks.conditioned import NotImportedError

_log = logging.getLogger("vocaleval")

_MAX_TOO_LARGE = 3  # After so many of a run's clips that do not fit, no more are encoded.
_MARKUP_BYTES = 500  # Around a player.
_UNAVAILABLE, _LEFT_OUT = "not available", "left out, to keep the page small"
_WITHHELD = "not redistributed by the benchmark; --all-audio embeds it"


def add_audio(runs: Sequence[Examples], room: int, *, all_audio: bool) -> None:
    """Give cards their players, or the reason that they have none.

    Every run's samplers come first. The run with the fewest bytes so far goes next, so that long
    recordings get their turn, and what one run does not need goes to the others. A clip that
    several cards play is stored once.
    """
    page = _Page(room - _MARKUP_BYTES * sum(len(run.cards) for run in runs), all_audio)
    turns = [_Turn(run, deque(sorted(run.cards, key=lambda c: not c.is_sampler))) for run in runs]
    while turns := [turn for turn in turns if turn.cards]:
        turn = min(turns, key=lambda other: (not other.cards[0].is_sampler, other.used))
        card = turn.cards.popleft()
        card.no_audio = page.embed(card, turn)
    for run in runs:
        for card in run.cards:
            if card.no_audio == _LEFT_OUT and page.share(card, run):  # Another run brought it.
                card.no_audio = ""
        run.cards.sort(key=lambda card: (card.example.outcome == "right", not card.players))


@dataclass(eq=False)
class _Turn:
    """How far one run has got."""

    examples: Examples
    cards: deque[Card]
    used: int = 0
    too_large: int = 0
    is_reachable: bool = True
    has_warned: bool = False


@dataclass
class _Page:
    room: int
    all_audio: bool
    players: dict[Hashable, list[Player]] = field(default_factory=dict)

    def share(self, card: Card, examples: Examples) -> bool:
        """Give a card the players of a clip that the page has already, if it has."""
        stored = self.players.get(_key(card, examples), ())
        card.players = [Player(player.media, player.name, is_copy=True) for player in stored]
        return bool(stored)

    def embed(self, card: Card, turn: _Turn) -> str:
        """Give a card its players, or return why it has none."""
        examples, run = turn.examples, turn.examples.run
        if not (card.playable.audio and turn.is_reachable):
            return _UNAVAILABLE
        if not (self.all_audio or run.task.dataset.may_share(card.playable)):
            return _WITHHELD
        if self.share(card, examples):
            return ""
        if turn.too_large >= _MAX_TOO_LARGE:
            return _LEFT_OUT
        try:
            audio = load_audio(card.playable.audio, examples.dataset.source)
        except NotImportedError:
            return "left out, since it was changed by your own function, which is not stored"
        except InputError as error:
            if not (turn.has_warned or card.example.outcome == "failed"):
                remedy = f"If the data has moved, pass {option('data')}."
                _log.warning("Examples of %s lack audio. %s %s", run.label, error, remedy)
                turn.has_warned = True
            return _UNAVAILABLE
        except RunError as error:
            _log.warning("The examples of %s have no audio: %s", run.label, error)
            turn.is_reachable = False
            return _UNAVAILABLE
        row = run.predictions.rows[card.playable.id]
        if row.audio_hash not in (None, audio.hash) or row.condition_hash != audio.condition_hash:
            return "not the same as when the model heard it"
        media = list(map(media_of, audio.clips))
        if (size := sum(map(len, media))) > self.room:
            turn.too_large += 1
            return _LEFT_OUT
        self.room, turn.used = self.room - size, turn.used + size
        names = (f"clip-{len(self.players)}-{part}" for part in range(len(media)))
        card.players = [Player(*pair, is_copy=False) for pair in zip(media, names, strict=True)]
        self.players[_key(card, examples)] = list(card.players)
        return ""


def _key(card: Card, examples: Examples) -> Hashable:
    """Name what the model heard: the files' content, and the parts of them that were played."""
    heard = examples.run.predictions.rows[card.playable.id].audio_hash
    source = examples.dataset.source
    return heard or (id(examples) if source.is_in_memory else str(source)), card.playable.audio
