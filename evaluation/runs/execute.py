"""Executing plans with one model: resuming, asking, judging, and storing the results."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.outcomes import Outcomes, scorable
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import JudgeStep
from vocaleval.evaluation.inference.ranks.group import RankGroup
from vocaleval.evaluation.inference.ranks.session import Assignment, RankSession
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.inference.stored_replies import require_same_audio
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.runs.judging import judged
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.runs.release_audio import with_audio_checked
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder, repeat_refused
from vocaleval.evaluation.storage.items import items_document
from vocaleval.evaluation.storage.journal import Journal
from vocaleval.evaluation.storage.record import read_record, with_provenance
from vocaleval.evaluation.storage.results import read_summary, write_summary
from vocaleval.evaluation.storage.unnamed import unnamed_folder
from vocaleval.loaders import inventory
from vocaleval.loaders.dataset import Dataset

_log = logging.getLogger("vocaleval")

_REMEDY = "Fix the cause and rerun to ask those again, or pass --partial to score the others."


@dataclass(frozen=True)
class Estimate:
    """What a run would send: its requests, less any that are stored or shared, and their audio."""

    requests: int
    audio_minutes: float


@dataclass
class _Step:
    """A plan with its folder. ``dataset`` is the plan's, once its audio has been checked."""

    plan: Plan
    folder: RunFolder
    dataset: Dataset

    @property
    def is_answered(self) -> bool:
        return all(self.folder.journal.has_reply(item.id) for item in self.plan.playable)

    @property
    def predictions(self) -> Predictions:
        sampling = self.plan.task.sampling
        items = sampling.with_ids(self.dataset.items, sampling.ids(self.plan.items))
        return with_provenance(Predictions(items, self.folder.journal.rows), self.folder.record)


@contextmanager
def place_for(out: Path | None, model: Model, *work: object) -> Iterator[Path | None]:
    """Yield where some work is stored: in ``out``, or for a hosted model, in any case."""
    if out or not model.is_hosted:
        yield out
        return
    with unnamed_folder(model.identity, *work) as folder:
        yield folder


def execute(
    plans: Sequence[Plan],
    model: Model,
    judges: Mapping[str, JudgeStep],
    out: Path | None,
    group: RankGroup | None,
    *,
    partial: bool,
) -> list[ScoredRun]:
    """Run some tasks. Without ``out``, a run that fails still keeps its replies."""
    with place_for(out, model, *(plan.key for plan in plans)) as place:
        if place is None:
            _log.info("Only the score will be kept. Pass --out DIR to store the replies.")
        execution = Execution(plans, model, place, group, partial=partial)
        try:
            runs = execution.run(judges)
        except RunError as error:
            if place or not (where := execution.rescue()):
                raise
            raise RunError(f"{error} {where}") from None
    return runs if out else [replace(run, folder=None) for run in runs]


class Execution:
    """One model on one or more plans. With ``out`` the run is stored there, and resumes.

    Creating it checks everything that can be checked quickly, before a weight is loaded.

    Args:
        plans: What to ask.
        model: Whom to ask.
        out: Where to store the replies.
        group: The ranks that share the work.
        partial: Score the items that got a reply, where some did not.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        model: Model,
        out: Path | None,
        group: RankGroup | None = None,
        *,
        partial: bool = False,
    ) -> None:
        consequence = "will leave the run without a score unless you pass --partial"
        if partial:
            consequence = "are left out"
        notices = list(filter(None, (plan.missing_notice(consequence) for plan in plans)))
        if not any(plan.playable for plan in plans):
            raise RunError(f"No audio was found for the selected items. {' '.join(notices)}")
        if notices and not (group and group.rank):
            _log.warning("%s", " ".join(notices))
        self._model, self._out, self._group, self._partial = model, out, group, partial
        clips = Counter(clip for plan in plans for item in plan.playable for clip in item.audio)
        model.audio_recurs = clips.total() > len(clips)
        self._steps = [_Step(p, p.folder(model, out), p.dataset) for p in plans if p.playable]
        for step in self._steps:
            step.folder.check()
        self._session = Session(model)
        if group:
            assignments = [Assignment(step.plan.workload, step.folder) for step in self._steps]
            self._session = RankSession(model, group, assignments)

    def estimates(self) -> dict[str, Estimate]:
        """Count what each task would send, and send nothing."""
        self._cache_other_tasks()
        estimates = {}
        planned: set[str] = set()
        for step in self._steps:
            plan, path = step.plan, step.folder.path
            work, journal = plan.workload, Journal(path and path / layout.RESPONSES)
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

    def run(self, judges: Mapping[str, JudgeStep], to_see: str | None = None) -> list[ScoredRun]:
        """Answer and score each plan. Only rank 0 returns any runs.

        Args:
            judges: The judges, by task.
            to_see: The command that shows the finished work, if that is not ``score``.

        Raises:
            InputError: The stored replies may not be this model's, or not about this audio.
            RunError: Some request got no reply. What there is has been stored.
        """
        if isinstance(self._session, RankSession) and self._group and self._group.rank:
            self._session.serve()
            return []
        with ExitStack() as stack:
            for step in self._steps:
                stack.enter_context(step.folder.held())
            for step in self._steps:
                self._check_audio(step)
            self._refuse_repeat(judges, to_see)
            self._cache_other_tasks()
            runs, unfinished = {}, []
            for at, step in enumerate(self._steps):
                if lacking := self._answer(step):
                    unfinished.append(lacking)
                elif step.plan.task.name not in judges:
                    runs[at] = self._finish(step, None)
            if unfinished:
                raise RunError(" ".join([*unfinished, _REMEDY]))
            # The judges come last, so that they can have the model's memory.
            for at, step in enumerate(self._steps):
                if at not in runs:
                    runs[at] = self._finish(step, judges[step.plan.task.name])
            return [runs[at] for at in sorted(runs)]

    def rescue(self) -> str | None:
        """Store the replies of a run that has no folder, if there are any, and say where."""
        if not (steps := [step for step in self._steps if step.folder.journal.replies]):
            return None
        try:
            with unnamed_folder(self._model.identity, resumes=False) as out:
                for step in steps:
                    with step.plan.folder(self._model, out).held() as folder:
                        folder.record["data"] = step.folder.record["data"]
                        folder.attachments[layout.ITEMS] = _items(step)
                        folder.begin(step.folder.true_precision, {})
                        folder.journal.extend(list(step.folder.journal.rows.values()))
        except InputError as error:
            return str(error)
        return f"The replies are kept in {out}. Give it as --out to use them."

    def _refuse_repeat(self, judges: Mapping[str, JudgeStep], to_see: str | None) -> None:
        """Refuse to give an opaque model the score that it had, without asking it anything."""
        if not self._model.is_opaque or self._model.is_vouched_for:
            return
        for step in self._steps:
            path, judge = step.folder.path, judges.get(step.plan.task.name)
            if not (path and step.is_answered and (path / layout.RESULTS).is_file()):
                return
            if judge and not judge.has_given(read_summary(path)):
                return
        score = f"vocaleval score {shlex.join([step.plan.task.name, str(path)])}"
        raise repeat_refused(str(self._out), self._model.name, to_see or score)

    def _check_audio(self, step: _Step) -> None:
        """Check stored replies against the audio, and the audio against the official release."""
        plan, folder, journal = step.plan, step.folder, step.folder.journal
        answered = [item for item in plan.dataset.items if journal.has_reply(item.id)]
        require_same_audio(
            folder, plan.dataset.source, list(map(plan.task.prompt.question, answered))
        )
        if step.is_answered and folder.earlier and folder.earlier["data"]["official"]:
            # That was shown when the audio was heard.
            step.dataset = replace(plan.dataset, difference=None)
        else:
            step.dataset = with_audio_checked(plan.task, plan.dataset, [*answered, *plan.playable])
        difference = step.dataset.difference
        folder.record["data"] |= {"official": difference is None, "difference": difference}
        folder.record["selection"]["partial"] = self._partial
        if folder.path:
            folder.attachments[layout.ITEMS] = _items(step)

    def _cache_other_tasks(self) -> None:
        """Give the session this model's stored replies to other tasks on the same data."""
        if self._out is None or self._model.is_opaque or not self._shares_replies:
            return
        benchmarks = {step.plan.task.benchmark for step in self._steps}
        folders = {folder for name in benchmarks for folder in self._out.glob(f"{name}*")}
        if len(self._steps) == 1:  # No other task can use the replies in its own folder.
            folders -= {self._steps[0].folder.path}
        for folder in sorted(folders):
            other = read_record(folder)
            if other is None or other.get("resume_caveats"):
                continue
            if other.get("identity", {}).items() >= self._model.identity.items() and (
                other["model"].get("controls", {}) == self._model.controls
            ):
                precision = other["precision"] if "requested_precision" in other else None
                self._session.remember(Journal(folder / layout.RESPONSES).replies, precision)

    @property
    def _shares_replies(self) -> bool:
        """False for an audit's conditions, each of which must be asked for itself."""
        return not any(step.plan.place for step in self._steps)

    def _answer(self, step: _Step) -> str | None:
        """Ask what is left, and store it. Return why the step has no score, if it has none."""
        plan, folder, journal = step.plan, step.folder, step.folder.journal
        _log_stored_replies(plan, folder)
        self._session.verify(plan.workload, folder)
        if unplayed := [row for row in plan.unplayed_rows() if not journal.has_reply(row.id)]:
            journal.extend(unplayed)
        try:
            self._session.ask(plan.workload, folder)
        except RunError as error:
            if self._group or not (self._partial and journal.replies):
                raise
            _log.warning("%s", error)
        folder.withdraw_results()
        folder.save()
        journal.sort(item.id for item in plan.dataset.items)
        if self._shares_replies and not folder.inherited:
            self._session.remember(journal.replies, folder.true_precision)
        predictions = step.predictions
        lacking = Outcomes(predictions).unanswered(plan.task)
        if not lacking or (self._partial and scorable(plan.task, predictions, partial=True).items):
            return None
        return f"{plan.place or plan.task.name} has no score, since {lacking}"

    def _finish(self, step: _Step, judge: JudgeStep | None) -> ScoredRun:
        task, folder, path = step.plan.task, step.folder, step.folder.path
        predictions = scorable(task, step.predictions, partial=self._partial)
        run = ScoredRun(task, step.dataset, predictions, folder.record, path)
        if judge:
            if judge.asks_model:
                self._session.release()
            run = judged(run, judge, path, [str(path)] if path else [])
        if path:
            write_summary(path, run.summary)
        return run


def _items(step: _Step) -> dict[str, object]:
    """Keep all of a user's own data, and of a benchmark's what was selected or answered."""
    if step.plan.task.info.definition or step.dataset.source.is_in_memory:
        return items_document(step.dataset, None)
    return items_document(
        step.dataset, {*step.folder.journal.rows, *(i.id for i in step.plan.items)}
    )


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
