"""Getting the words of an audit's items, from a speech recogniser or from a column."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Decoding, Question, in_words
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.cascade.transcriber import Transcriber
from vocaleval.evaluation.runs.execute import place_for
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.tasks.conditioned import under
from vocaleval.loaders.conditions import condition_of
from vocaleval.loaders.dataset import Item
from vocaleval.loaders.tables import normalise_name
from vocaleval.metrics.dependence import word_error_rate

_log = logging.getLogger("vocaleval")

_COLUMN, _USUAL_COLUMN = "column:", "transcript"


@dataclass(frozen=True)
class Transcripts:
    """The words of some items.

    Attributes:
        source: What ``asr`` was, or would have been.
        texts: Each item's transcripts, one for each clip of its question.
        error_rates: By item, the recogniser's word error rate once the words are removed, against
            its own clean transcript. A column has none.
    """

    source: str
    texts: Mapping[str, list[str]]
    error_rates: Mapping[str, float] = field(default_factory=dict)

    def task_in_words(self, task: Task) -> Task:
        """Return the task with each clip's transcript in place of the clip."""

        def question(item: Item) -> Question:
            own = task.prompt.question(item)
            if item.id not in self.texts:
                return own
            return replace(own, parts=in_words(own.parts, self.texts[item.id]))

        return replace(task, prompt=replace(task.prompt, question=question))


def column_named(asr: Any, plan: Plan) -> str | None:
    """Return the column that ``asr`` names. With no ``asr``, a full column `transcript` serves."""
    columns = {name for item in plan.playable for name in item.columns}
    is_single = all(len(question.audio) == 1 for question in plan.workload.questions)
    if asr is None:
        empty = [item.id for item in plan.playable if not _cell(item, _USUAL_COLUMN)]
        if 0 < len(empty) < len(plan.playable):
            _log.warning("Tone is not tested against words, since %r has no transcript.", empty[0])
        return _USUAL_COLUMN if is_single and not empty else None
    if not (isinstance(asr, str) and (asr.startswith(_COLUMN) or normalise_name(asr) in columns)):
        return None
    if (name := normalise_name(asr.removeprefix(_COLUMN))) not in columns:
        raise unknown_name("column", name, sorted(columns))
    remedy = f"give {option('asr')} a speech recogniser"
    if not is_single:
        raise InputError(f"One column cannot transcribe a question's several clips, so {remedy}.")
    for item in plan.playable:
        if not _cell(item, name):
            raise InputError(f"{name} is empty for {item.id!r}. Fill it in, or {remedy}.")
    return name


def from_column(name: str, plan: Plan) -> Transcripts:
    """Read each item's transcript."""
    return Transcripts(_COLUMN + name, {item.id: [_cell(item, name)] for item in plan.playable})


def transcribed(asr: Transcriber, plan: Plan, out: Path | None, *, partial: bool) -> Transcripts:
    """Transcribe each item, as it is and without its words. ``partial`` leaves out failures."""
    session = Session(asr)

    def texts_of(task: Task) -> dict[str, list[str]]:
        asked = {item.id: task.prompt.question(item).audio for item in plan.items}
        clips = [clip for own in asked.values() for clip in own]
        questions = [Question(str(at), (clip,)) for at, clip in enumerate(clips)]
        work = replace(plan.workload, name="transcripts", questions=questions, items=())
        rows = session.ask(replace(work, decoding=Decoding(0), retry=None, reasoning_budget=0))
        faults = [r.error or "it was blocked" for r in rows if r.finish_reason != "stop"]
        if faults and (not partial or len(faults) == len(rows)):
            raise RunError(
                f"{asr.name} gave no transcript of {len(faults)} clips. Fix the cause and rerun, "
                f"or pass {option('partial', True)} to leave them out. The first: {faults[0]}"
            )
        remaining = iter(rows)
        found = {name: [next(remaining) for _ in own] for name, own in asked.items()}
        return {
            name: [row.response or "" for row in own]
            for name, own in found.items()
            if all(row.finish_reason == "stop" for row in own)
        }

    with place_for(out, asr, "transcripts", plan.key) as asr.out:
        clean, muffled = texts_of(plan.task), texts_of(under(plan.task, condition_of("no-words")))
    texts = {name: own for name, own in clean.items() if name in muffled}
    rates = {n: word_error_rate(" ".join(own), " ".join(muffled[n])) for n, own in texts.items()}
    return Transcripts(asr.name, texts, rates)


def why_unread(model: Backend, plan: Plan) -> str | None:
    """Say why a model cannot answer a plan's text. A function or a server is tried once."""
    if not model.reads_text:
        return "it does not read text"
    if not (model.is_hosted or model.is_opaque):
        return None
    (row,) = Session(model, quiet=True).ask(plan.workload.shard([0]))
    return row.error and f"a request without audio failed ({row.error})"


def _cell(item: Item, column: str) -> str:
    value = item.columns.get(column)
    return str(value).strip() if isinstance(value, str | int) else ""
