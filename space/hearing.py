"""A visitor's own threshold, by the procedure of ``vocaleval threshold`` in shorter rounds."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval.dataset_scripts.babble import write_babble
from vocaleval.dataset_scripts.vocalgrad.attributes import named_attribute
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.experiments.driver import QuestionGroup, ask_in_rounds
from vocaleval.evaluation.experiments.threshold.findings import entry_of
from vocaleval.evaluation.experiments.threshold.procedure import ThresholdSearch, usable_sources
from vocaleval.evaluation.experiments.threshold.schedule import ROUND_PAIRS
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.audio import Clip

VOICES, TRIALS, BASELINE_TRIALS = 6, 36, 120
BASELINE = "baseline:acoustic"


class Voices:
    """The synthetic voices of the test, and the acoustic baseline's thresholds on them."""

    def __init__(self) -> None:
        self._task = get_task("vocalgrad")
        self._folder = tempfile.TemporaryDirectory(prefix="vocaleval-voices-")
        self._worker = ThreadPoolExecutor(1)
        self._baselines: dict[str, Future[dict[str, Any]]] = {}

    @cached_property
    def sources(self) -> Sequence[SpeechSource]:
        """The recordings, which are made for the first visitor."""
        write_babble(Path(self._folder.name), VOICES)
        return usable_sources(Path(self._folder.name), None, None)

    def baseline(self, category: str) -> Future[dict[str, Any]]:
        """Measure the baseline once for each attribute, while the first visitor listens."""
        if category not in self._baselines:
            search = self.search(category, BASELINE_TRIALS, 0)
            self._baselines[category] = self._worker.submit(_measure_baseline, search)
        return self._baselines[category]

    def search(
        self, category: str, trials: int, seed: int, round_pairs: int = ROUND_PAIRS
    ) -> ThresholdSearch:
        """Begin the procedure on these voices."""
        speech = Path(self._folder.name)
        return ThresholdSearch(
            self._task, speech, self.sources, [named_attribute(category)], trials, seed, round_pairs
        )


def _measure_baseline(search: ThresholdSearch) -> dict[str, Any]:
    return ask_in_rounds("threshold", search, get_model(BASELINE), None).thresholds[0]


class HearingTest:
    """One visitor's trials, which follow from a seed and the answers so far.

    Every strength is played in both directions, as for a model. A person would remember the
    first of the two, so each round is shuffled, and no answer is marked until the end.
    """

    def __init__(self, voices: Voices, category: str, seed: int) -> None:
        self._search = voices.search(category, TRIALS, seed, round_pairs=VOICES)
        self._rows: dict[str, Response] = {}
        self._trials = self._shuffled(random.Random(seed))
        self._open = next(self._trials, None)

    @property
    def answered(self) -> int:
        """The number of trials so far."""
        return len(self._rows)

    @property
    def trial(self) -> str | None:
        """The id of the open trial, until every trial has an answer."""
        return self._open and self._open[0]

    def clip(self) -> Clip:
        """Make the clip of the open trial."""
        assert self._open
        name, group = self._open
        (clip,) = group.make()[group.ids.index(name)].audio
        assert isinstance(clip, Clip)
        return clip

    def answer(self, reply: str) -> None:
        """Take the answer to the open trial, and move on to the next."""
        assert self.trial
        self._rows[self.trial] = Response(self.trial, reply)
        self._open = next(self._trials, None)

    def result(self) -> dict[str, Any]:
        """Return the visitor's threshold, as an entry of ``thresholds.json``."""
        return entry_of(self._search.tracks[0], self._rows)

    def _shuffled(self, dice: random.Random) -> Iterator[tuple[str, QuestionGroup]]:
        for groups in self._search.rounds(self._rows):
            trials = [(name, group) for group in groups for name in group.ids]
            yield from dice.sample(trials, len(trials))
