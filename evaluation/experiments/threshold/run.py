"""A whole threshold experiment: rounds of trials through one session, and then the fits."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.dataset_scripts.vocalgrad.speech import SpeechSource, choose_sources, find_recordings
from vocaleval.dataset_scripts.vocalgrad.strengths import SCALES
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Question
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.threshold import schedule
from vocaleval.evaluation.experiments.threshold.findings import document_of
from vocaleval.evaluation.experiments.threshold.trials import Pair, Series, played_part
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout, resuming
from vocaleval.evaluation.storage import record as records
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.loaders import files
from vocaleval.loaders.dataset import AudioFile, Dataset, Item
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

_MOST_SOURCES = 200
_VERSION = 1  # Raise it when a trial's id comes to stand for another clip.


def usable_sources(speech: Path, metadata: Path | None, out: Path | None) -> list[SpeechSource]:
    """Choose recordings from as many speakers as there are, and name those that cannot be used."""
    listed = find_recordings(speech, metadata, out)
    recordings = [replace(one, speaker=one.speaker.strip().casefold()) for one in listed]
    chosen, skipped = choose_sources(recordings, _MOST_SOURCES)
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


def plan_of(task: Task, speech: Path, sources: Sequence[SpeechSource], seed: int) -> Plan:
    """Stand in for the trials with one item of each category, for the record and the decoding."""
    items = [Item(name, (AudioFile(name),), {"category": name}) for name in SCALES]
    content = [_VERSION, seed, [(s.recording.speaker, s.sha256) for s in sources]]
    source = Source(str(speech.resolve()))
    dataset = Dataset(source, items, digest(content), "its clips are made in memory")
    return Plan(task, dataset, items, (), None, task.decoding, task.retry)


def run_threshold(
    plan: Plan,
    model: Model,
    sources: Sequence[SpeechSource],
    categories: Sequence[str],
    trials: int,
    seed: int,
    out: Path | None,
) -> dict[str, Any]:
    """Return the fields of ``thresholds.json``. With ``out``, replies are stored, and resume."""
    record = plan.record(model, model.fingerprint() if out else {})
    series = [Series(plan.task, category, sources, seed) for category in categories]
    folder = out and layout.experiment_folder(out, plan.task.folder_name, "threshold")
    # Two levels down, so that nothing takes the replies for a run of the benchmark.
    replies = folder and folder / "replies" / plan.task.name
    with ExitStack() as stack:
        journal = Journal()
        if replies:
            stack.enter_context(files.exclusive(replies))
            journal = stack.enter_context(closing(Journal(replies / layout.RESPONSES)))
            _require_same_speech(record, replies, journal)
            resuming.resume(record, plan.dataset.source, {}, journal, replies)
        asker = _Asker(plan, model, record, journal, replies, seed)
        rounds = list(schedule.rounds(trials))
        for number, pairs in enumerate(rounds, 1):
            chosen = [pair for own in series for pair in own.extend(pairs, journal.rows)]
            asker.ask(chosen, f"Round {number} of {len(rounds)}.")
        if asker.has_asked and (cut := model.found_cut(journal.replies)):
            journal.extend(cut)
        document = document_of(plan, record, series, journal.rows, sources, trials, seed)
        if folder:
            layout.write_document(folder / layout.THRESHOLDS, document)
    return document


def _require_same_speech(record: RunRecord, folder: Path, journal: Journal) -> None:
    earlier = records.read_record(folder)
    if (
        journal.replies
        and earlier
        and earlier["data"]["fingerprint"] != record["data"]["fingerprint"]
    ):
        raise InputError(
            f"{folder} holds trials with other speech, other speakers or another seed. Choose "
            "another --out, or repeat the first command to resume it."
        )


class _Asker:
    """Makes the clips of the trials that have no reply yet, and asks the model about them."""

    def __init__(
        self,
        plan: Plan,
        model: Model,
        record: RunRecord,
        journal: Journal,
        folder: Path | None,
        seed: int,
    ) -> None:
        self._plan, self._session, self._record = plan, Session(model), record
        self._journal, self._folder, self._seed = journal, folder, seed
        self.has_asked = False

    def ask(self, pairs: Sequence[Pair], title: str) -> None:
        choices, journal = self._plan.task.prompt.answers.choices, self._journal
        pending = [p for p in pairs if not all(journal.has_reply(i.id) for i in p.items(choices))]
        if not pending:
            return
        _log.info("%s", title)
        with closing(prefetch(self._questions, pending, workers=4)) as made:
            questions = [question for both in made for question in both]
        work = replace(self._plan.workload, name="threshold", questions=questions, items=())
        rows = self._session.ask(work, journal, self._before_writing)
        if not journal.replies:
            raise RunError(f"Every request failed. The first error: {rows[0].error}")

    def _questions(self, pair: Pair) -> list[Question]:
        prompt, questions = self._plan.task.prompt, []
        for item, clip in zip(
            pair.items(prompt.answers.choices), pair.clips(self._seed), strict=True
        ):
            question = prompt.question(replace(item, audio=(AudioFile(item.id),)))
            parts = tuple(part if isinstance(part, str) else clip for part in question.parts)
            questions.append(replace(question, parts=parts))
        return questions

    def _before_writing(self, precision: str | None) -> None:
        resuming.set_true_precision(self._record, precision, self._folder or Path("threshold"))
        if not self.has_asked:
            self.has_asked = True
            self._record["invocations"].append(records.invocation(1) | self._session.settings)
        if self._folder:
            records.write_record(self._folder, self._record)
