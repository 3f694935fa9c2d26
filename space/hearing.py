"""A visitor's own threshold, by the procedure of ``vocaleval threshold`` in shorter rounds."""

import random
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval.dataset_scripts.babble import write_babble
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.experiments.threshold.findings import entry_of
from vocaleval.evaluation.experiments.threshold.run import plan_of, run_threshold, usable_sources
from vocaleval.evaluation.experiments.threshold.trials import Pair, Series
from vocaleval.evaluation.models.registry import get_model
from vocaleval.evaluation.tasks.registry import get_task
from vocaleval.loaders.audio import Clip

VOICES, TRIALS, BASELINE_TRIALS = 6, 36, 120
_ROUND_PAIRS = 6  # One for each voice.


class Voices:
    """The synthetic voices of the test, and the acoustic baseline's thresholds on them."""

    def __init__(self) -> None:
        self.task = get_task("vocalgrad")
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
            self._baselines[category] = self._worker.submit(self._measure, self.sources, category)
        return self._baselines[category]

    def _measure(self, sources: Sequence[SpeechSource], category: str) -> dict[str, Any]:
        model = get_model("baseline:acoustic")
        plan = plan_of(self.task, Path(self._folder.name), sources, 0).for_model(model, None)
        document = run_threshold(plan, model, sources, [category], BASELINE_TRIALS, 0, None)
        return dict(document["thresholds"][0])


@dataclass
class HearingTest:
    """One visitor's trials, which are kept in memory alone.

    Every strength is played in both directions, as for a model. A person would remember the
    first of the two, so each round is shuffled, and no answer is marked until the end.
    """

    voices: Voices
    category: str
    seed: int = field(default_factory=lambda: random.randrange(2**31))
    _rows: dict[str, Response] = field(default_factory=dict)
    _waiting: list[tuple[Pair, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._series = Series(self.voices.task, self.category, self.voices.sources, self.seed)
        self._choices = self.voices.task.prompt.answers.choices
        self._start_round()

    @property
    def answered(self) -> int:
        """The number of trials so far."""
        return len(self._rows)

    @property
    def is_over(self) -> bool:
        """True once every trial has an answer."""
        return not self._waiting

    def clip(self) -> Clip:
        """Make the clip of the open trial."""
        pair, direction = self._waiting[-1]
        return pair.clips(self.seed)[direction]

    def answer(self, reply: str) -> None:
        """Take the answer to the open trial, and move on to the next."""
        pair, direction = self._waiting.pop()
        name = pair.items(self._choices)[direction].id
        self._rows[name] = Response(name, reply)
        if self.is_over and self.answered < TRIALS:
            self._start_round()

    def result(self) -> dict[str, Any]:
        """Return the visitor's threshold, as an entry of ``thresholds.json``."""
        return entry_of(self._series, self._rows, self._choices[0])

    def _start_round(self) -> None:
        first = self.answered // 2
        pairs = self._series.extend(range(first, first + _ROUND_PAIRS), self._rows)
        self._waiting = [(pair, direction) for pair in pairs for direction in (0, 1)]
        random.Random(self.seed + first).shuffle(self._waiting)
