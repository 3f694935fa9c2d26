"""Executing plans with one model: resuming, asking, judging, and storing the results."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from vocaleval._errors import InputError, RunError
from vocaleval._keywords import option
from vocaleval.evaluation.analysis.outcomes import Outcomes, scorable
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import JudgeStep
from vocaleval.evaluation.inference.ranks.agreement import require_same_work
from vocaleval.evaluation.inference.ranks.group import Ranks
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


@dataclass(frozen=True)
class Estimate:
    """What a run would send: its requests, less any that are stored or shared, and their audio."""

    requests: int
    audio_minutes: float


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
    ranks: Ranks | None,
    *,
    partial: bool,
) -> list[ScoredRun]:
    """Run some tasks. Without ``out``, a run that fails still keeps its replies."""
    with place_for(out, model, *(plan.key for plan in plans)) as place:
        if place is None:
            _log.info(
                "Only the score will be kept. Pass %s to store the replies.", option("out", "DIR")
            )
        execution = Execution(plans, model, place, ranks, partial=partial)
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
        ranks: The ranks that share the work.
        partial: Score the items that got a reply, where some did not.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        model: Model,
        out: Path | None,
        ranks: Ranks | None = None,
        *,
        partial: bool = False,
    ) -> None:
        self._model, self._out, self._partial = model, out, partial
        self._ranks = ranks or Ranks()
        self._session = Session(model, self._ranks)
        consequence = (
            f"will leave the run without a score unless you pass {option('partial', True)}"
        )
        if partial:
            consequence = "are left out"
        notices = list(filter(None, (plan.missing_notice(consequence) for plan in plans)))
        if not any(plan.playable for plan in plans):
            raise RunError(f"No audio was found for the selected items. {' '.join(notices)}")
        if notices and self._ranks.rank == 0:
            _log.warning("%s", " ".join(notices))
        clips = Counter(clip for plan in plans for item in plan.playable for clip in item.audio)
        model.audio_recurs = clips.total() > len(clips)
        self._steps = [(plan, plan.folder(model, out)) for plan in plans if plan.playable]
        if self._ranks.size > 1:
            work = {plan.task.name: (folder, _ids_hash(plan)) for plan, folder in self._steps}
            require_same_work(self._ranks, work)
        if self._ranks.rank == 0:
            for _, folder in self._steps:
                folder.check()

    def estimates(self) -> dict[str, Estimate]:
        """Count what each task would send, and send nothing."""
        self._cache_other_tasks()
        estimates = {}
        planned: set[str] = set()
        for plan, folder in self._steps:
            work, journal = plan.workload, Journal(folder.path and folder.path / layout.RESPONSES)
            cached = {row.id for row, _ in self._session.cached_replies(work, journal)}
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
        if self._ranks.rank:
            for plan, _ in self._steps:
                self._session.ask(plan.workload)
            self._session.release()
            self._ranks.gather(None)
            return []
        with ExitStack() as stack:
            for _, folder in self._steps:
                stack.enter_context(folder.held())
            for plan, folder in self._steps:
                self._check_audio(plan, folder)
            self._refuse_repeat(judges, to_see)
            self._cache_other_tasks()
            runs, unfinished = {}, []
            for at, (plan, folder) in enumerate(self._steps):
                if lacking := self._answer(plan, folder):
                    unfinished.append(lacking)
                elif plan.task.name not in judges:
                    runs[at] = self._finish(plan, folder, None)
            if unfinished:
                raise RunError(
                    f"{' '.join(unfinished)} Fix the cause and rerun to ask those again, or pass "
                    f"{option('partial', True)} to score the others."
                )
            # The judges come last, so that they can have the memory of every rank's model.
            self._ranks.gather(None)
            for at, (plan, folder) in enumerate(self._steps):
                if at not in runs:
                    runs[at] = self._finish(plan, folder, judges[plan.task.name])
            return [runs[at] for at in sorted(runs)]

    def rescue(self) -> str | None:
        """Store the replies of a run that has no folder, if there are any, and say where."""
        if not (steps := [(plan, kept) for plan, kept in self._steps if kept.journal.replies]):
            return None
        try:
            with unnamed_folder(self._model.identity, resumes=False) as out:
                for plan, kept in steps:
                    with plan.folder(self._model, out).held() as folder:
                        folder.record["data"] = kept.record["data"]
                        folder.attachments[layout.ITEMS] = _items(plan, kept)
                        folder.begin(kept.true_precision, {})
                        folder.journal.extend(list(kept.journal.rows.values()))
        except InputError as error:
            return str(error)
        return f"The replies are kept in {out}. Give it as {option('out')} to use them."

    def _refuse_repeat(self, judges: Mapping[str, JudgeStep], to_see: str | None) -> None:
        """Refuse to give an opaque model the score that it had, without asking it anything."""
        if not self._model.is_opaque or self._model.is_vouched_for:
            return
        for plan, folder in self._steps:
            path, judge = folder.path, judges.get(plan.task.name)
            if not (path and _is_answered(plan, folder) and (path / layout.RESULTS).is_file()):
                return
            if judge and not judge.has_given(read_summary(path)):
                return
        score = f"vocaleval score {shlex.join([plan.task.name, str(path)])}"
        raise repeat_refused(str(self._out), self._model.name, to_see or score)

    def _check_audio(self, plan: Plan, folder: RunFolder) -> None:
        """Check stored replies against the audio, and the audio against the official release."""
        answered = [item for item in plan.dataset.items if folder.journal.has_reply(item.id)]
        require_same_audio(
            folder, plan.dataset.source, list(map(plan.task.prompt.question, answered))
        )
        if _is_answered(plan, folder) and folder.earlier and folder.earlier["data"]["official"]:
            difference = None  # That was shown when the audio was heard.
        else:
            heard = [*answered, *plan.playable]
            difference = with_audio_checked(plan.task, plan.dataset, heard).difference
        folder.record["data"] |= {"official": difference is None, "difference": difference}
        folder.record["selection"]["partial"] = self._partial
        if folder.path:
            folder.attachments[layout.ITEMS] = _items(plan, folder)

    def _cache_other_tasks(self) -> None:
        """Give the session this model's stored replies to other tasks on the same data."""
        if self._out is None or self._model.is_opaque or not self._shares_replies:
            return
        benchmarks = {plan.task.benchmark for plan, _ in self._steps}
        folders = {folder for name in benchmarks for folder in self._out.glob(f"{name}*")}
        if len(self._steps) == 1:  # No other task can use the replies in its own folder.
            folders -= {folder.path for _, folder in self._steps}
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
        return not any(plan.place for plan, _ in self._steps)

    def _answer(self, plan: Plan, folder: RunFolder) -> str | None:
        """Ask what is left, and store it. Return why the plan has no score, if it has none."""
        journal = folder.journal
        _log_stored_replies(plan, folder)
        self._session.verify(plan.workload, folder)
        if unplayed := [row for row in plan.unplayed_rows() if not journal.has_reply(row.id)]:
            journal.extend(unplayed)
        try:
            self._session.ask(plan.workload, folder)
        except RunError as error:
            if self._ranks.size > 1 or not (self._partial and journal.replies):
                raise
            _log.warning("%s", error)
        folder.withdraw_results()
        folder.save()
        journal.sort(item.id for item in plan.dataset.items)
        if self._shares_replies and not folder.inherited:
            self._session.remember(journal.replies, folder.true_precision)
        predictions = _predictions(plan, folder)
        lacking = Outcomes(predictions).unanswered(plan.task)
        if not lacking or (self._partial and scorable(plan.task, predictions, partial=True).items):
            return None
        return f"{plan.place or plan.task.name} has no score, since {lacking}"

    def _finish(self, plan: Plan, folder: RunFolder, judge: JudgeStep | None) -> ScoredRun:
        task, path = plan.task, folder.path
        predictions = scorable(task, _predictions(plan, folder), partial=self._partial)
        run = ScoredRun(task, _checked_dataset(plan, folder), predictions, folder.record, path)
        if judge:
            if judge.asks_model:
                self._session.release()
            run = judged(run, judge, path, [str(path)] if path else [])
        if path:
            write_summary(path, run.summary)
        return run


def _ids_hash(plan: Plan) -> str:
    return digest([item.id for item in plan.playable])


def _is_answered(plan: Plan, folder: RunFolder) -> bool:
    return all(folder.journal.has_reply(item.id) for item in plan.playable)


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
