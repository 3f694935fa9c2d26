"""A run as leaderboards and reports list it: with its stored numbers, and its state."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError
from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.core.display import format_metric
from vocaleval.evaluation.core.scores import Summary, signature_of
from vocaleval.evaluation.core.signature import INCOMPLETE, Signature
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report.command import Command, run_command
from vocaleval.evaluation.report.moved_data import DataPlaces
from vocaleval.evaluation.report.runs import run_plots, run_report
from vocaleval.evaluation.report.value import Report
from vocaleval.evaluation.runs.load import StoredRun, TaskRun
from vocaleval.evaluation.storage import layout, migrate
from vocaleval.evaluation.storage.record import RunRecord
from vocaleval.evaluation.storage.results import read_summary

UNFINISHED = "unfinished"
# Where a metric leaves unanswered items out, a run must answer this share to be ranked.
_LEAST_COVERAGE = 0.5
# A path that starts at the root, a drive, the home folder or a dot. Others may be Hub ids.
_PATH = re.compile(
    r"(?P<provider>\w{2,}:)?(~|\.\.?|[A-Za-z]:)?[/\\](.*[/\\])?(?P<last>[^/\\]+)[/\\]?"
)


@dataclass(frozen=True)
class Unranked:
    """Why a run has no rank: a word or two, a sentence, and what its owner can do about it."""

    status: str
    reason: str
    remedy: str = ""
    command: str = ""


@dataclass(frozen=True, eq=False)
class ListedRun:
    """One model on one task.

    Attributes:
        task: The task.
        summary: Its result. An unfinished run's is not shown, and only says what it will ask.
        scored: The replies, unless their data cannot be found.
        record: How the replies were made. Another tool's file has none.
        folder: The task's folder, if the run is stored.
        data: Where its data is now, if that has moved.
        lack: Why ``scored`` is None.
        name: What tells it apart from the other runs of its task.
    """

    task: Task
    summary: Summary
    scored: ScoredRun | None
    record: RunRecord | None
    folder: Path | None
    data: Any = None
    lack: str = ""
    name: str = ""

    @cached_property
    def signature(self) -> Signature:
        """Everything but the model that can change its score."""
        return signature_of(self.summary)

    @property
    def total(self) -> int:
        """The number of items that the run covers."""
        if self.scored:
            return len(self.scored.predictions.selection)
        assert self.record
        return int(self.summary.details["scope"]["sample_size"] or self.record["data"]["items"])

    @cached_property
    def is_unfinished(self) -> bool:
        """True for a run that stopped before it wrote its result."""
        if self.folder is None or self.record is None:
            return False
        is_stored = (self.folder / layout.RESULTS).is_file()
        return not is_stored or self.summary.details["n_absent"] > 0

    @property
    def coverage(self) -> float | None:
        """The share of items with an answer that could be read."""
        return self.task.scorer.coverage(self.summary.metrics)

    @property
    def command(self) -> Command | None:
        """The command that made the run."""
        return self.record and run_command(self.task, self.record, self.summary, self.data)

    @property
    def title(self) -> str:
        """The task with its protocol, and the run's name."""
        return f"{self.task.folder_name}: {self.name}"

    @cached_property
    def report(self) -> Report | None:
        """Its result with every plot, unless it has no result yet."""
        if self.is_unfinished:
            return None
        plots = run_plots(self.task, self.summary, self.scored.scores if self.scored else None)
        return run_report(self.task, self.summary, plots)

    @property
    def place(self) -> str:
        """The end of the folder's path, which shows nothing of the machine."""
        return "/".join(self.folder.absolute().parts[-2:]) if self.folder else ""

    @property
    def _count(self) -> str:
        """How many of its items have a reply."""
        details = self.summary.details
        lacking = sum(details.get(name, 0) for name in ("n_absent", "n_failed", "n_missing_audio"))
        return f"{self.total - lacking:,} of {self.total:,} {self.task.info.noun}"

    @cached_property
    def unranked(self) -> Unranked | None:
        """Why the run cannot be ranked, if it cannot."""
        scorer, noun = self.task.scorer, self.task.info.noun
        lacks_judge = self.task.judge and not self.summary.details.get("judge")
        if self.is_unfinished:
            judge = {"judge": "SPEC"} if lacks_judge else {}
            reason = f"It stopped with replies to {self._count}."
            if not self.signature.is_incomplete:
                step = "its judge had finished" if self.task.judge else "it wrote its result"
                reason = f"It stopped before {step}."
            return self._to_rerun(UNFINISHED, reason, "To resume it", judge)
        if self.signature.is_incomplete:
            return Unranked(INCOMPLETE, f"It has replies to {self._count}.")
        if lacks_judge:
            reason = "No judge has read its replies."
            return self._to_rerun("not judged", reason, "To judge them", {"judge": "SPEC"})
        if self.summary.metrics.get(scorer.primary[0]) is None:
            return Unranked("no score", f"Its {noun} give no {scorer.primary[0]}.")
        if change := self._change_on_rescoring():
            reason = f"Its stored result is shown, but its replies now score {change}."
            return self._to_rerun("out of date", reason, "To rewrite the result", {})
        if scorer.strict_metric and (self.coverage or 0) < _LEAST_COVERAGE:
            return Unranked("too few answers", f"It answered under half of the {noun}.")
        return None

    def _to_rerun(self, status: str, reason: str, remedy: str, options: dict[str, Any]) -> Unranked:
        command = self.command
        if command is None or self.folder is None:
            return Unranked(status, reason)
        if not migrate.can_resume(command.record):
            return Unranked(
                status, reason, "An earlier release began it. Run it into a new folder."
            )
        if command.obstacle:
            return Unranked(status, reason, f"{remedy}, repeat the Python call that began it.")
        command = replace(command, options={**command.options, **options})
        line = command.line(self.folder.absolute().parent)
        return Unranked(status, reason, command.introduced_by(remedy), line)

    def _change_on_rescoring(self) -> str | None:
        """Describe how a later release, or an edit to the folder, has changed the result."""
        return _change(self.task, self.summary, self.scored.summary) if self.scored else None


def _change(task: Task, stored: Summary, fresh: Summary) -> str | None:
    for key in task.scorer.primary:
        was, now = stored.metrics.get(key), fresh.metrics.get(key)
        if was != now and (was is None or now is None or not math.isclose(was, now)):
            return f"{format_metric(key, now)} in {key}"
    return "as not official" if stored.official and not fresh.official else None


def read_for_listing(run: TaskRun, places: DataPlaces) -> ListedRun:
    """Read a run. A finished one keeps the score of its ``results.json``.

    Raises:
        InputError: The run has neither a result nor replies that can be read.
    """
    if isinstance(run, ScoredRun):
        record = None if _is_narrowed(run) else run.record
        return ListedRun(run.task, run.summary, run, record, run.folder)
    stored = run.stored_summary() if (run.folder / layout.RESULTS).is_file() else None
    try:
        scored, place = places.open(run)
    except (InputError, RunError) as error:
        if stored is None:
            raise InputError(f"It is unfinished. {error}{_resuming(run)}") from None
        return ListedRun(run.task, stored, None, run.record, run.folder, lack=str(error))
    # Prefer the rescored summary, which has today's signature and shows any rows that were lost.
    # The stored one stands only where the same rows now give another score.
    fresh = scored.summary
    if stored is None or fresh.details["n_absent"] or not _change(run.task, stored, fresh):
        stored = fresh
    return ListedRun(run.task, stored, scored, run.record, run.folder, place)


def with_names(runs: Sequence[ListedRun]) -> list[ListedRun]:
    """Name each run by its model, adding its folder where that tells two of one task apart."""
    models = [short_name(run.summary.model or "unnamed model") for run in runs]
    keys = [(run.task.folder_name, model) for run, model in zip(runs, models, strict=True)]
    named = []
    for run, model, key in zip(runs, models, keys, strict=True):
        namesakes = [other for other, its in zip(runs, keys, strict=True) if its == key]
        name = model if len(namesakes) == 1 else f"{model} ({_distinction(run, namesakes)})"
        named.append(replace(run, name=name))
    return named


def short_name(name: str) -> str:
    """Return a model's or a set's name without its folders, which may follow a provider."""
    path = _PATH.fullmatch(name)
    return f"{path['provider'] or ''}{path['last']}" if path else name


def _is_narrowed(run: ScoredRun) -> bool:
    """Tell whether a stored run was scored on other items than its record's command asks for."""
    if run.folder is None or not (run.folder / layout.RESULTS).is_file():
        return False
    stored, own = (s.details["scope"] for s in (read_summary(run.folder), run.summary))
    return bool(stored["sample_size"] != own["sample_size"])


def _distinction(run: ListedRun, namesakes: Sequence[ListedRun]) -> str:
    """Return the shortest end of a run's folder that no namesake's has, or else its number."""
    own, others = _home(run), [_home(other) for other in namesakes if other is not run]
    for length in range(1, len(own) + 1):
        if all(other[-length:] != own[-length:] for other in others):
            return "/".join(own[-length:])
    places = [other.place for other in namesakes if other.folder]
    if len(places) > 1 and places.count(run.place) == 1:
        return run.place
    return f"run {namesakes.index(run) + 1}"


def _home(run: ListedRun) -> tuple[str, ...]:
    """Return the parts of the folder that holds a run's tasks."""
    return run.folder.absolute().parent.parts[1:] if run.folder else ()


def _resuming(run: StoredRun) -> str:
    source = run.data_source
    has_moved = not (source.revision or source.is_in_memory or Path(source.location).exists())
    command = run_command(run.task, run.record, None, "NEW_PLACE" if has_moved else None)
    if command.obstacle or not migrate.can_resume(run.record):
        return ""
    return f" {command.introduced_by('To resume it')} {command.line(run.folder.absolute().parent)}"
