"""Executing plans with one model: resuming, asking, judging, and storing the results."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from vocaleval._errors import RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import JudgeStep
from vocaleval.evaluation.inference.ranks.group import RankGroup
from vocaleval.evaluation.inference.ranks.session import Assignment, RankSession
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.runs import earlier_rows
from vocaleval.evaluation.runs.judging import judged
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout, resuming
from vocaleval.evaluation.storage import record as records
from vocaleval.evaluation.storage.items import write_items
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.evaluation.storage.results import write_summary
from vocaleval.loaders import files, inventory

_log = logging.getLogger("vocaleval")


@dataclass(frozen=True)
class Estimate:
    """What a run would send: its requests, less any that are stored or shared, and their audio."""

    requests: int
    audio_minutes: float


class Execution:
    """One model on one or more tasks. With ``out`` the run is stored there, and resumes.

    Creating it checks everything that can be checked before a weight is loaded.
    """

    def __init__(
        self, plans: Sequence[Plan], model: Model, out: Path | None, group: RankGroup | None = None
    ) -> None:
        notices = list(filter(None, map(Plan.missing_notice, plans)))
        if not any(plan.playable for plan in plans):
            raise RunError(f"No audio was found for the selected items. {' '.join(notices)}")
        if not (group and group.rank):
            for notice in notices:
                _log.warning("%s", notice)
        self._out, self._group = out, group
        clips = Counter(clip for plan in plans for item in plan.playable for clip in item.audio)
        model.audio_recurs = clips.total() > len(clips)
        fingerprint = model.fingerprint() if out else {}  # Hashing weights takes time.
        plans = [self._as_begun(plan) for plan in plans if plan.playable]
        self._steps = [(plan, plan.record(model, fingerprint)) for plan in plans]
        self._session = Session(model)
        if out:
            assignments = [
                Assignment(p.workload, r, out / p.task.folder_name) for p, r in self._steps
            ]
            for assignment in assignments:
                resuming.require_resumable(assignment.record, assignment.folder)
            if group:
                self._session = RankSession(model, group, assignments)

    def estimates(self) -> dict[str, Estimate]:
        """Count what each task would send, and send nothing."""
        self._cache_stored_replies()
        estimates = {}
        planned: set[str] = set()
        for plan, _ in self._steps:
            work, journal = plan.workload, self._journal(plan)
            cached = {reply.row.id for reply in self._session.cached_replies(work, journal)}
            hashes = [q.request_hash(work.source, work.decoding) for q in work.questions]
            items = [
                item
                for item, name in zip(plan.playable, hashes, strict=True)
                if not (journal.has_reply(item.id) or item.id in cached or name in planned)
            ]
            planned.update(hashes)
            seconds = inventory.total_seconds(work.source, items)
            estimates[plan.task.name] = Estimate(len(items), seconds / 60)
        return estimates

    def run(self, judges: Mapping[str, JudgeStep]) -> list[ScoredRun]:
        """Answer and score each task, given the judges by task. Only rank 0 returns any runs."""
        if isinstance(self._session, RankSession) and self._group and self._group.rank:
            self._session.serve()
            return []
        self._cache_stored_replies()
        # A task with a judge comes last, so that the judge can have the model's memory.
        steps = sorted(self._steps, key=lambda step: step[0].task.name in judges)
        runs = {p.task.name: self._execute(p, r, judges.get(p.task.name)) for p, r in steps}
        return [runs[plan.task.name] for plan, _ in self._steps]

    def _folder(self, plan: Plan) -> Path | None:
        return self._out / plan.task.folder_name if self._out else None

    def _journal(self, plan: Plan) -> Journal:
        folder = self._folder(plan)
        return Journal(folder / layout.RESPONSES if folder else None)

    def _as_begun(self, plan: Plan) -> Plan:
        """Finish a run with the sampler and the wording of the release that began it."""
        folder, former = self._folder(plan), plan.task.prompt.former
        if not (folder and (plan.decoding.sampler or former)):
            return plan
        if not ((earlier := records.read_record(folder)) and resuming.has_replies(folder)):
            return plan
        if former and earlier["prompt"]["sha256"] == former.hash(plan.dataset):
            plan = replace(plan, task=replace(plan.task, prompt=former))
        return plan if "sampler" in earlier["decoding"] else plan.with_sampler(None)

    def _cache_stored_replies(self) -> None:
        """Give the session this model's replies to other tasks on the same data."""
        if self._out is None:
            return
        benchmarks = {plan.task.benchmark for plan, _ in self._steps}
        folders = {folder for name in benchmarks for folder in self._out.glob(f"{name}*")}
        if len(self._steps) == 1:  # No other task can use the replies in its own folder.
            folders.discard(self._out / self._steps[0][0].task.folder_name)
        for folder in sorted(folders):
            other = records.read_record(folder)
            if other and resuming.is_same_model(other, self._steps[0][1]):
                self._remember(Journal(folder / layout.RESPONSES), other)

    def _remember(self, journal: Journal, record: RunRecord) -> None:
        sampler = record["decoding"].get("sampler")
        rows = filter(earlier_rows.is_up_to_date, journal.replies)
        self._session.remember(rows, sampler, resuming.true_precision(record))

    def _execute(self, plan: Plan, record: RunRecord, judge: JudgeStep | None) -> ScoredRun:
        if (folder := self._folder(plan)) is None:
            return self._scored(plan, record, self._answer(plan, record, Journal()), judge)
        with files.exclusive(folder), closing(self._journal(plan)) as journal:
            answered = (item for item in plan.dataset.items if journal.has_reply(item.id))
            questions = {item.id: plan.task.prompt.question(item) for item in answered}
            resuming.resume(record, plan.dataset.source, questions, journal, folder)
            earlier_rows.bring_up_to_date(plan, questions, journal, folder)
            _log_stored_replies(plan, journal, folder)
            predictions = self._answer(plan, record, journal)
            journal.sort(item.id for item in plan.dataset.items)
            _store_record(plan, record, folder)
            run = self._scored(plan, record, predictions, judge)
            write_summary(folder, run.summary)
            return run

    def _answer(self, plan: Plan, record: RunRecord, journal: Journal) -> Predictions:
        session, folder = self._session, self._folder(plan)
        invocation = records.invocation(self._group.size if self._group else 1)
        unplayed = [row for row in plan.unplayed_rows() if not journal.has_reply(row.id)]
        started: float | None = None

        def before_writing(precision: str | None) -> None:
            nonlocal started
            resuming.set_true_precision(record, precision, folder or Path(plan.task.name))
            if is_first := started is None:
                record["invocations"].append(invocation)
            started = time.perf_counter()
            invocation.update(session.settings)
            if folder:
                (folder / layout.RESULTS).unlink(missing_ok=True)  # It will be out of date.
                _store_record(plan, record, folder)
            if is_first and unplayed:
                journal.extend(unplayed)

        rows = session.ask(plan.workload, journal, before_writing)
        if started is not None:
            invocation.update(session.settings, seconds=round(time.perf_counter() - started, 3))
        elif unplayed:
            journal.extend(unplayed)
        if all(row.failed for row in rows):
            raise RunError(
                f"Every request failed, so there is no score. The first error: {rows[0].error}"
            )
        if started is not None and (cut := session.model.found_cut(journal.replies)):
            journal.extend(cut)
        if not record.get("resume_caveats"):  # Another task would lack the warning.
            self._remember(journal, record)
        sampling = plan.task.sampling
        items = sampling.with_ids(plan.dataset.items, sampling.ids(plan.items))
        return records.with_provenance(Predictions(items, journal.rows), record)

    def _scored(
        self, plan: Plan, record: RunRecord, predictions: Predictions, judge: JudgeStep | None
    ) -> ScoredRun:
        folder = self._folder(plan)
        run = ScoredRun(plan.task, plan.dataset, predictions, record, folder)
        if judge is None:
            return run
        if judge.asks_model:
            self._session.release()
        return judged(run, judge, folder, [str(folder)] if folder else [])


def _store_record(plan: Plan, record: RunRecord, folder: Path) -> None:
    if plan.task.info.definition or plan.dataset.source.is_in_memory:
        write_items(folder, plan.dataset)
    records.write_record(folder, record)


def _log_stored_replies(plan: Plan, journal: Journal, folder: Path) -> None:
    selected = sum(journal.has_reply(item.id) for item in plan.items)
    if outside := len(journal.replies) - selected:
        _log.warning(
            "%s also holds %d replies outside this selection. They are kept, but %s will now "
            "cover the %d selected %s alone.",
            *(folder, outside, layout.RESULTS, len(plan.items), plan.task.info.noun),
        )
    if selected:
        _log.info(
            "%s: %d of %d replies are stored already.", plan.task.name, selected, len(plan.items)
        )
