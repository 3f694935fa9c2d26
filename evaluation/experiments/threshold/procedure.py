"""The threshold procedure: its speech, and its rounds of trials."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.dataset_scripts.vocalgrad.attribute import Attribute
from vocaleval.dataset_scripts.vocalgrad.attributes import ATTRIBUTES
from vocaleval.dataset_scripts.vocalgrad.speech import (
    SpeechSource,
    choose_sources,
    find_recordings,
    with_copies_joined,
)
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.core.signature import Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.driver import Procedure, QuestionGroup, Rows
from vocaleval.evaluation.experiments.threshold import schedule
from vocaleval.evaluation.experiments.threshold.findings import thresholds_of
from vocaleval.evaluation.experiments.threshold.result import Thresholds
from vocaleval.evaluation.experiments.threshold.trials import Pair, Track, played_part
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.loaders.audio import Clip
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

_MOST_SOURCES = 200
_VERSION = 1  # Raise it when a trial's id comes to stand for another clip.


def usable_sources(speech: Path, metadata: Path | None, out: Path | None) -> list[SpeechSource]:
    """Choose recordings from as many speakers as there are, and name those that cannot be used."""
    recordings = find_recordings(speech, metadata, out)
    chosen, skipped = choose_sources(recordings, _MOST_SOURCES)
    joined = with_copies_joined([source.recording for source in chosen])
    chosen = [replace(source, recording=one) for source, one in zip(chosen, joined, strict=True)]
    sources = []
    for source in chosen:
        try:
            played_part(source)
        except InputError as error:
            skipped.append(str(error))
        else:
            sources.append(source)
    for reason in skipped:
        _log.warning("Skipped: %s", reason)
    if not sources:
        raise InputError(f"No recording in {speech} is usable. Give longer or louder speech.")
    return sources


class ThresholdSearch(Procedure[Thresholds]):
    """Plays each category at the strengths where its threshold may still be.

    Args:
        task: VocalGrad, with any prompt of the user's.
        speech: The folder that the recordings are from.
        sources: The recordings.
        attributes: What to change.
        trials: The number of clips to play for each.
        seed: Decides the order of speakers and strengths, and the noise.
        round_pairs: The number of each category's pairs in a round.

    Attributes:
        tracks: Each category's pairs so far.
    """

    def __init__(
        self,
        task: Task,
        speech: Path,
        sources: Sequence[SpeechSource],
        attributes: Sequence[Attribute],
        trials: int,
        seed: int,
        round_pairs: int = schedule.ROUND_PAIRS,
    ) -> None:
        self.task, self._sources, self._trials, self._seed = task, sources, trials, seed
        self.tracks = [Track(task, attribute, sources, seed) for attribute in attributes]
        self._schedule = list(schedule.rounds(trials, round_pairs))
        voices = [(source.recording.speaker, source.sha256) for source in sources]
        self.made_from = {"procedure": _VERSION, "seed": seed, "speech": digest(voices)[:16]}
        self.examples = Dataset(
            Source(str(speech.resolve())),
            [Item(name, (AudioFile(name),), {"category": name}) for name in ATTRIBUTES],
            digest([_VERSION, seed, voices]),
            "its clips are made in memory",
        )

    def rounds(self, rows: Rows) -> Iterator[list[QuestionGroup]]:
        """Yield each round's pairs, whose strengths depend on the replies so far."""
        for number, pairs in enumerate(self._schedule, 1):
            chosen = [pair for track in self.tracks for pair in track.extend(pairs, rows)]
            _log.info("Round %d of %d.", number, len(self._schedule))
            yield list(map(self._group, chosen))

    def result(self, rows: Rows, record: RunRecord) -> Thresholds:
        """Fit each category."""
        speech = f"{len(self._sources)}-{self.examples.fingerprint[:7]}"
        return thresholds_of(self.task, record, self.tracks, rows, speech, self._trials, self._seed)

    def is_covered_by(self, stored: Thresholds) -> bool:
        """Tell whether a stored result has these categories, with as many trials."""
        done = {entry["category"] for entry in stored.thresholds}
        wanted = {track.attribute.name for track in self.tracks}
        signed = Signature.parse(stored.signature).get("attributes").split(",")
        is_same = all(track.key in signed for track in self.tracks if track.attribute.identity)
        return self._trials <= stored.trials and wanted <= done and is_same

    def _group(self, pair: Pair) -> QuestionGroup:
        items = pair.items(self.task.prompt.answers.choices)

        def make() -> list[Question]:
            return list(map(self._question, items, pair.clips(self._seed)))

        return QuestionGroup([item.id for item in items], make)

    def _question(self, item: Item, clip: Clip) -> Question:
        question = self.task.prompt.question(replace(item, audio=(AudioFile(item.id),)))
        parts = tuple(part if isinstance(part, str) else clip for part in question.parts)
        return replace(question, parts=parts)
