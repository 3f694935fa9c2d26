"""Executing plans with one model: resuming, asking, judging, and storing the results."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.outcomes import Outcomes, scorable
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.spending import BudgetSpentError
from vocaleval.evaluation.core.task import JudgeStep
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.pricing import record_prices
from vocaleval.evaluation.runs.folders import (
    Folders,
    check_audio,
    checked_folders,
    refuse_repeat,
    replies_to_other_tasks,
)
from vocaleval.evaluation.runs.judging import judged
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.items import items_document
from vocaleval.evaluation.storage.record import with_provenance
from vocaleval.evaluation.storage.results import write_summary
from vocaleval.evaluation.storage.unnamed import unnamed_folder
from vocaleval.loaders.dataset import Dataset

_log = logging.getLogger("vocaleval")


@contextmanager
def place_for(out: Path | None, model: Backend, *work: object) -> Iterator[Path | None]:
    """Yield where some work is stored: in ``out``, or for a hosted model, in any case."""
    if out or not model.is_hosted:
        yield out
        return
    with unnamed_folder(model.identity, *work) as folder:
        yield folder


def execute(
    plans: Sequence[Plan],
    model: Backend,
    out: Path | None,
    *,
    judges: Mapping[str, JudgeStep] | None = None,
    ranks: Ranks | None = None,
    partial: bool = False,
    to_see: str | None = None,
    rescues: bool = False,
) -> list[ScoredRun]:
    """Answer and score each plan. Only rank 0 returns any runs.

    Args:
        plans: What to ask.
        model: Whom to ask.
        out: Where the run is stored, and resumes. With None, it is kept in memory.
        judges: The judges, by task.
        ranks: The ranks that share the work.
        partial: Score the items that got a reply, where some did not.
        to_see: The command that shows the finished work, if that is not ``score``.
        rescues: If the run fails, store its replies in a new folder.

    Raises:
        InputError: The stored replies may not be this model's, or not about this audio.
        RunError: Some request got no reply. What there is has been stored.
    """
    judges, ranks = judges or {}, ranks or Ranks()
    clips = Counter(clip for plan in plans for item in plan.playable for clip in item.audio)
    model.audio_recurs, model.out = clips.total() > len(clips), out
    folders = checked_folders(plans, model, out, ranks, partial=partial)
    if ranks.rank:
        _answer_shards(folders, Session(model, ranks))
        return []
    with _rescuing(folders, model) if rescues else nullcontext(), ExitStack() as locks:
        for folder in folders.values():
            locks.enter_context(folder.held())
        for plan, folder in folders.items():
            check_audio(plan, folder)
            record_prices(model, folder.record, folder.earlier)
            folder.record["selection"]["partial"] = partial
            if out:
                folder.attachments[layout.ITEMS] = _items(plan, folder)
        if out:
            refuse_repeat(folders, model, judges, out, to_see)
        session = Session(model, ranks, cache=replies_to_other_tasks(folders, model, out))
        return _answer_and_score(folders, session, judges, partial=partial)


def store_replies(
    plan: Plan, session: Session, rows: Sequence[Response], out: Path
) -> ScoredRun | None:
    """Store the rows that a session gave in memory. Return the run, unless it has no score.

    Raises:
        InputError: The folder holds the work of another model.
    """
    with plan.folder(session.model, out).held() as folder:
        if plan.limit is None and plan.items != plan.dataset.in_categories(plan.categories):
            folder.record["selection"]["ids"] = plan.task.sampling.ids(plan.items)
        folder.attachments[layout.ITEMS] = _items(plan, folder)
        folder.begin(session.precision, session.settings, session.ranks.size)
        folder.journal.extend(rows)
        if any(row.failed for row in rows):
            return None
        return _score(plan, folder, None, partial=False)


def _answer_shards(folders: Folders, session: Session) -> None:
    """Do the part of a rank that holds no folder, in step with ``_answer_and_score``."""
    for plan in folders:
        session.ask(plan.workload)
    session.release()
    session.ranks.gather(None)


def _answer_and_score(
    folders: Folders, session: Session, judges: Mapping[str, JudgeStep], *, partial: bool
) -> list[ScoredRun]:
    runs, unfinished = {}, []
    for plan, folder in folders.items():
        if lacking := _answer(plan, folder, session, partial=partial):
            unfinished.append(lacking)
        elif plan.task.name not in judges:
            runs[plan] = _score(plan, folder, None, partial=partial)
    if unfinished:
        raise RunError(
            f"{' '.join(unfinished)} Fix the cause and rerun to ask those again, or pass "
            f"{option('partial', True)} to score the others."
        )
    # The judges come last, so that they can have the memory of every rank's model.
    session.ranks.gather(None)
    for plan, folder in folders.items():
        if judge := judges.get(plan.task.name):
            if judge.asks_model:
                session.release()
            runs[plan] = _score(plan, folder, judge, partial=partial)
    return [runs[plan] for plan in folders]


def _answer(plan: Plan, folder: RunFolder, session: Session, *, partial: bool) -> str | None:
    """Ask what is left, and store it. Return why the plan has no score, if it has none."""
    journal = folder.journal
    _log_stored_replies(plan, folder)
    session.verify(plan.workload, folder)
    if unplayed := [row for row in plan.unplayed_rows() if not journal.has_reply(row.id)]:
        journal.extend(unplayed)
    try:
        session.ask(plan.workload, folder)
    except BudgetSpentError:
        raise
    except RunError as error:
        if session.ranks.size > 1 or not (partial and journal.replies):
            raise
        _log.warning("%s", error)
    folder.withdraw_results()
    folder.save()
    journal.sort(item.id for item in plan.dataset.items)
    if plan.shares_replies and not folder.inherited:
        session.cache.add(journal.replies, folder.true_precision)
    predictions = _predictions(plan, folder)
    lacking = Outcomes(predictions).unanswered(plan.task)
    if not lacking or (partial and scorable(plan.task, predictions, partial=True).items):
        return None
    return f"{plan.place or plan.task.name} has no score, since {lacking}"


def _score(plan: Plan, folder: RunFolder, judge: JudgeStep | None, *, partial: bool) -> ScoredRun:
    task, path = plan.task, folder.path
    predictions = scorable(task, _predictions(plan, folder), partial=partial)
    run = ScoredRun(task, _checked_dataset(plan, folder), predictions, folder.record, path)
    if judge:
        run = judged(run, judge, path, [str(path)] if path else [])
    if path:
        write_summary(path, run.summary)
    return run


@contextmanager
def _rescuing(folders: Folders, model: Backend) -> Iterator[None]:
    """If a run that is kept in memory fails, store any replies, and say where."""
    try:
        yield
    except RunError as error:
        if not (answered := {p: kept for p, kept in folders.items() if kept.journal.replies}):
            raise
        try:
            with unnamed_folder(model.identity, resumes=False) as out:
                for plan, kept in answered.items():
                    with plan.folder(model, out).held() as folder:
                        folder.record["data"] = kept.record["data"]
                        folder.attachments[layout.ITEMS] = _items(plan, kept)
                        folder.begin(kept.true_precision, {})
                        folder.journal.extend(list(kept.journal.rows.values()))
        except InputError as obstacle:
            raise RunError(f"{error} {obstacle}") from None
        raise RunError(
            f"{error} The replies are kept in {out}. Give it as {option('out')} to use them."
        ) from None


def _checked_dataset(plan: Plan, folder: RunFolder) -> Dataset:
    """Return the plan's dataset, with what the check of its audio has found."""
    return replace(plan.dataset, difference=folder.record["data"]["difference"])


def _predictions(plan: Plan, folder: RunFolder) -> Predictions:
    sampling = plan.task.sampling
    items = sampling.with_ids(plan.dataset.items, sampling.ids(plan.items))
    return with_provenance(Predictions(items, folder.journal.rows), folder.record)


def _items(plan: Plan, folder: RunFolder) -> dict[str, object]:
    """Keep all of a user's own data, and of a benchmark's what was selected or answered."""
    dataset = _checked_dataset(plan, folder)
    if plan.task.info.definition or dataset.source.is_in_memory:
        return items_document(dataset, None)
    return items_document(dataset, {*folder.journal.rows, *(item.id for item in plan.items)})


def _log_stored_replies(plan: Plan, folder: RunFolder) -> None:
    selected = sum(folder.journal.has_reply(item.id) for item in plan.items)
    if outside := len(folder.journal.replies) - selected:
        _log.info(
            "%s also holds %d replies outside this selection. They are kept, but %s will now "
            "cover the %d selected %s alone.",
            *(folder.path, outside, layout.RESULTS, len(plan.items), plan.task.info.noun),
        )
    if selected:
        _log.info(
            "%s: %d of %d replies are stored already.", plan.task.name, selected, len(plan.items)
        )
