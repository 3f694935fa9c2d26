"""A whole threshold experiment: rounds of trials through one session, and then the fits."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval._util.prefetch import prefetch
from vocaleval.dataset_scripts.vocalgrad.speech import (
    SpeechSource,
    choose_sources,
    find_recordings,
    with_copies_joined,
)
from vocaleval.dataset_scripts.vocalgrad.strengths import SCALES
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Question, Response
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.experiments.threshold import schedule
from vocaleval.evaluation.experiments.threshold.findings import document_of
from vocaleval.evaluation.experiments.threshold.trials import Pair, Series, played_part
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.runs.execute import place_for
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder, repeat_refused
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


def plan_of(task: Task, speech: Path, sources: Sequence[SpeechSource], seed: int) -> Plan:
    """Stand in for the trials with one item of each category, for the record and the decoding."""
    items = [Item(name, (AudioFile(name),), {"category": name}) for name in SCALES]
    voices = [(s.recording.speaker, s.sha256) for s in sources]
    content = [_VERSION, seed, voices]
    source = Source(str(speech.resolve()))
    dataset = Dataset(source, items, digest(content), "its clips are made in memory")
    # Two levels down, so that nothing takes the replies for a run of the benchmark.
    plan = Plan(task, dataset, items, (), None, task.decoding, task.retry)
    made_from = {"procedure": _VERSION, "seed": seed, "speech": digest(voices)[:16]}
    return replace(plan, place=f"replies/{task.name}", made_from=made_from)


def run_threshold(
    plan: Plan,
    model: Model,
    sources: Sequence[SpeechSource],
    categories: Sequence[str],
    trials: int,
    seed: int,
    out: Path | None,
    *,
    partial: bool = False,
) -> dict[str, Any]:
    """Return the fields of ``thresholds.json``. With ``out``, replies are stored, and resume."""
    series = [Series(plan.task, category, sources, seed) for category in categories]
    session, rounds = Session(model), list(schedule.rounds(trials))
    with place_for(out, model, "threshold", plan.key) as top:
        place = top and layout.experiment_folder(top, plan.task.folder_name, "threshold")
        with plan.folder(model, place).held() as folder:
            if place and model.is_opaque and not model.is_vouched_for:
                _refuse_repeat(place, folder, model, categories, trials)
            for number, pairs in enumerate(rounds, 1):
                chosen = [pair for own in series for pair in own.extend(pairs, folder.journal.rows)]
                _log.info("Round %d of %d.", number, len(rounds))
                failed = _ask(plan, chosen, seed, session, folder)
                # The next round's strengths depend on these answers.
                if failed and not (partial and folder.journal.replies):
                    raise RunError(
                        f"There is no result, since {len(failed)} of the requests failed. Fix the "
                        "cause and rerun to ask those again, or pass --partial to leave them out. "
                        f"The first error: {failed[0].error}"
                    )
            folder.save()
            rows = folder.journal.rows
            document = document_of(plan, folder.record, series, rows, sources, trials, seed)
            if place:
                layout.write_document(place / layout.THRESHOLDS, document)
    return document


def _refuse_repeat(
    place: Path, folder: RunFolder, model: Model, categories: Sequence[str], trials: int
) -> None:
    if not (place / layout.THRESHOLDS).is_file() or any(
        r.failed for r in folder.journal.rows.values()
    ):
        return
    stored = layout.read_document(place / layout.THRESHOLDS)
    done = {entry["category"] for entry in stored["thresholds"]}
    if folder.earlier and trials <= stored["trials"] and done.issuperset(categories):
        to_see = f"vocaleval report {shlex.quote(str(place))} --out report.html"
        raise repeat_refused(place, model.name, to_see)


def _ask(
    plan: Plan, pairs: Sequence[Pair], seed: int, session: Session, folder: RunFolder
) -> list[Response]:
    """Make the clips that the model must hear, ask about them, and return the failures."""
    prompt = plan.task.prompt
    choices = prompt.answers.choices

    def questions(pair: Pair) -> list[Question]:
        made = []
        for item, clip in zip(pair.items(choices), pair.clips(seed), strict=True):
            question = prompt.question(replace(item, audio=(AudioFile(item.id),)))
            parts = tuple(part if isinstance(part, str) else clip for part in question.parts)
            made.append(replace(question, parts=parts))
        return made

    # An opaque model also needs the stored trials, for its spot check.
    if not (folder.inherited and session.model.is_opaque):
        has_reply = folder.journal.has_reply
        pairs = [pair for pair in pairs if not all(has_reply(i.id) for i in pair.items(choices))]
    with closing(prefetch(questions, pairs, workers=4)) as made:
        asked = [question for both in made for question in both]
    work = replace(plan.workload, name="threshold", questions=asked, items=())
    return [row for row in session.ask(work, folder) if row.failed]
