"""One attribute's trials: their ids, their clips, and how the model's replies to them score."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.clips import Speech
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.threshold import schedule
from vocaleval.evaluation.experiments.threshold.curve import STEPS, Trial
from vocaleval.loaders.audio import Clip, clip_of
from vocaleval.loaders.dataset import Item

#: How much of a recording is played, from just before its speech starts.
MOST_SECONDS = 10.0
_LEAD_SECONDS = 1.0
_DIRECTIONS = ("up", "down")
_ID = re.compile(r"([\w-]+?)__pair(\d+)__level(\d+)__(?:up|down)")


def played_part(source: SpeechSource) -> Speech:
    """Read what is played of a recording, or raise an ``InputError`` if that has no speech."""
    path = source.recording.path
    if (clip := clip_of(path)).duration_seconds <= MOST_SECONDS:
        return Speech.of(clip, str(path))
    start = max(0, source.span.onset_seconds - _LEAD_SECONDS)
    name = f"The {MOST_SECONDS:g} s of {path} from {start:.1f} s on"
    return Speech.of(clip.between(start, start + MOST_SECONDS), name)


def _key(attribute: Attribute) -> str:
    """Start its trials' ids. If a user's sweep changes they do too, and so are asked anew."""
    return "-".join(filter(None, (attribute.name, attribute.identity)))


@dataclass(frozen=True)
class Pair:
    """One recording at one strength, which is played in both directions."""

    attribute: Attribute
    number: int
    level: int
    source: SpeechSource

    @property
    def strength(self) -> float:
        """The size of the change, in the attribute's unit."""
        return self.attribute.strength_at(self.level / STEPS)

    def items(self, choices: Sequence[str]) -> list[Item]:
        """Return its two trials, without their audio. The choices mean up, and then down."""
        category = self.attribute.name
        name = f"{_key(self.attribute)}__pair{self.number:04d}__level{self.level:02d}"
        columns = {"category": category, "speaker_id": self.source.recording.speaker}
        return [
            Item(f"{name}__{direction}", (), columns | {"label": label})
            for direction, label in zip(_DIRECTIONS, choices, strict=True)
        ]

    def clips(self, seed: int) -> list[Clip]:
        """Make its two clips, in the order of ``items``. Any noise in them is the same."""
        speech, name = played_part(self.source), f"{seed}-{self.number}"
        return [speech.at_strength(self.attribute, self.strength, d, name) for d in _DIRECTIONS]


class Track:
    """The pairs of one attribute so far. A stored pair keeps the level that it was played at."""

    def __init__(
        self, task: Task, attribute: Attribute, sources: Sequence[SpeechSource], seed: int
    ) -> None:
        self._task, self.attribute, self.pairs = task, attribute, list[Pair]()
        self.choices = task.prompt.answers.choices  # Up, and then down.
        self.key = _key(attribute)
        self._seed = (seed, [*ATTRIBUTES, attribute.name].index(attribute.name))
        speakers: dict[str, list[SpeechSource]] = {}
        for source in sources:
            speakers.setdefault(source.recording.voice, []).append(source)
        self._speakers = list(speakers.values())

    def extend(self, numbers: range, rows: Mapping[str, Response]) -> list[Pair]:
        """Choose the next round's pairs, given all the replies that there are."""
        found = filter(None, map(_ID.fullmatch, rows))
        stored = {int(match[2]): int(match[3]) for match in found if match[1] == self.key}
        levels = schedule.levels_for(numbers, self.trials(rows), self._seed)
        counts, added = list(map(len, self._speakers)), []
        for number, level in zip(numbers, levels, strict=True):
            speaker, recording = schedule.turn_of(number, counts, self._seed)
            source = self._speakers[speaker][recording]
            added.append(Pair(self.attribute, number, stored.get(number, level), source))
        self.pairs += added
        return added

    def answered(self, rows: Mapping[str, Response]) -> list[tuple[Pair, Item]]:
        """Return the trials of the pairs with both replies, so that directions stay balanced."""
        trials = []
        for pair in self.pairs:
            items = pair.items(self.choices)
            if all(item.id in rows and not rows[item.id].failed for item in items):
                trials += [(pair, item) for item in items]
        return trials

    def answers(self, rows: Mapping[str, Response]) -> list[str | None]:
        """Parse the reply to each answered trial, as the benchmark does."""
        if not (items := [item for _, item in self.answered(rows)]):
            return []
        scores = self._task.scorer.score(Predictions(items, rows))
        return [scores.items[item.id].prediction for item in items]

    def trials(self, rows: Mapping[str, Response]) -> list[Trial]:
        """Score the answered trials. An unparsed reply is wrong."""
        return [
            Trial(pair.level, item.columns["speaker_id"], answer == item.columns["label"])
            for (pair, item), answer in zip(self.answered(rows), self.answers(rows), strict=True)
        ]
