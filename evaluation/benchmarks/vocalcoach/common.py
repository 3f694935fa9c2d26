"""What VocalCoachBench's five tasks share: their options, their data and their prompts."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from vocaleval._errors import unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.benchmarks.vocalcoach import descriptions, stats
from vocaleval.evaluation.benchmarks.vocalcoach.prompts import PromptFile, with_issues_reversed
from vocaleval.evaluation.benchmarks.vocalcoach.published import PUBLISHED
from vocaleval.evaluation.core import hashing
from vocaleval.evaluation.core.factories import Factory
from vocaleval.evaluation.core.requests import Answers, Decoding, Question
from vocaleval.evaluation.core.task import DatasetLoader, Prompt, Task, TaskInfo
from vocaleval.loaders import vocalcoach as loader
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.exports import WITHHELD, open_or_export
from vocaleval.loaders.sources import Data
from vocaleval.loaders.vocalcoach.audio import MAX_SECONDS
from vocaleval.loaders.vocalcoach.cells import is_true
from vocaleval.loaders.vocalcoach.sets import Annotations
from vocaleval.metrics.vocalcoach import PROTOCOLS

#: Greedy, with no retry. The authors publish no token budget.
DECODING = Decoding(max_new_tokens=512)

_FORMATS = ("raw", "predictions")
_ANY_ITEM = Item("", (AudioFile("first"), AudioFile("second")), {})


@dataclass(frozen=True)
class CoachOptions:
    """The options of the five tasks. ``reordered`` is the audit's order control."""

    protocol: str
    prompts: str | None
    audio_dir: Sequence[str]
    format: str | None
    reordered: bool = False

    def dataset(self, name: str, derive: Callable[[Annotations], Dataset]) -> DatasetLoader:
        """Return the loader of a set that is derived from the annotation tables."""
        return DatasetLoader(
            partial(_load, name, derive, self.audio_dir),
            loader.OFFICIAL,
            prefetch=8,  # A recording plays for up to 180 s.
            is_withheld=_is_withheld,
            most_seconds=MAX_SECONDS,
            describe=stats.annotation_statistics,
        )

    def prompt(self, main: str, simple: str, answers: Answers) -> Prompt:
        """Return a prompt that is followed by one clip, given its file under each protocol."""
        file = PromptFile(main if self.protocol == "main" else simple, self.prompts)
        return prompt_of(partial(_question, file, answers, self.reordered), file, answers)

    def info(self, name: str, noun: str) -> TaskInfo:
        """Describe one of the tasks."""
        return TaskInfo(
            "vocalcoach",
            self.protocol,
            *descriptions.TASKS[name],
            noun=noun,
            label_noun="better take" if noun == "pairs" else "vocal issue",
            citation=descriptions.CITATION,
            credit=loader.CREDIT,
            published=PUBLISHED[name],
        )


def factory_of(build: Callable[[CoachOptions], Task]) -> Factory:
    """Return a task's factory, whose options are the same for all five tasks."""
    return partial(_create, build)


def prompt_of(question: Callable[[Item], Question], file: PromptFile, answers: Answers) -> Prompt:
    """Return a prompt whose text is read from a file when it is first needed."""
    return Prompt(question, answers, file.origin, partial(_prompt_hash, question))


def _create(
    build: Callable[[CoachOptions], Task],
    /,
    protocol: str = "main",
    prompts: str | None = None,
    audio_dir: Sequence[str] = (),
    format: str | None = None,
) -> Task:
    if protocol not in PROTOCOLS:
        raise unknown_name(option("protocol").rstrip("="), protocol, PROTOCOLS)
    if format not in (None, *_FORMATS):
        raise unknown_name(option("format").rstrip("="), format, _FORMATS)
    settings = CoachOptions(protocol, prompts, audio_dir, format)
    task = build(settings)
    other = build(replace(settings, reordered=True))
    return replace(task, reordered=partial(_if_different, other, task))


def _if_different(other: Task, task: Task) -> Task | None:
    """Only in our own wording do we know where the list of issues is, to reverse it."""
    return None if other.prompt.question(_ANY_ITEM) == task.prompt.question(_ANY_ITEM) else other


def _load(
    name: str,
    derive: Callable[[Annotations], Dataset],
    audio_dir: Sequence[str],
    data: Data,
    audio: bool,
) -> Dataset:
    folders = list(map(Path, audio_dir)) if audio else []
    return open_or_export(lambda place: derive(Annotations(place, folders)), data, name)


def _is_withheld(item: Item) -> bool:
    """Tell whether audio came from the user's folders, or the release says it is not its own."""
    flags = (item.columns.get(name) for name in ("audio_redistributed", "clip_redistributed"))
    stated = [is_true(flag) for flag in flags if flag is not None]
    is_supplied = any(os.path.isabs(name) or name.startswith(WITHHELD) for name in item.files)
    return is_supplied or (bool(stated) and not any(stated))


def _question(file: PromptFile, answers: Answers, reordered: bool, item: Item) -> Question:
    text = with_issues_reversed(file.text) if reordered else file.text
    return Question(item.id, (text, *item.audio), answers)


def _prompt_hash(question: Callable[[Item], Question], dataset: Dataset) -> str:
    """Leave out which items have audio, since more may be supplied before the run resumes."""
    silent = question(replace(dataset.items[0], audio=()))
    return hashing.prompt_hash([(silent.system, silent.parts)])
