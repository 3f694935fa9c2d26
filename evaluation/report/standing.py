"""Whether a run can be ranked, how much of its task it covers, and what its owner can do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from vocaleval.evaluation.analysis.presentation import status_of
from vocaleval.evaluation.core.display import format_metric
from vocaleval.evaluation.core.scores import Summary
from vocaleval.evaluation.core.signature import INCOMPLETE
from vocaleval.evaluation.core.task import Task
from vocaleval.evaluation.report.command import command_of
from vocaleval.evaluation.runs.load import TaskRun
from vocaleval.evaluation.storage import migrate

# Where a metric leaves unanswered items out, a run must answer this share to be ranked.
_LEAST_COVERAGE = 0.5


@dataclass(frozen=True)
class Unranked:
    """Why a run has no rank: a word or two, a sentence, and what its owner can do about it."""

    status: str
    reason: str
    remedy: str = ""
    command: str = ""


def coverage_of(run: TaskRun) -> float | None:
    """Return the share of a run's items with an answer that could be read."""
    share = run.task.scorer.coverage(run.summary.metrics)
    if share is None or not (run.is_unfinished or run.signature.is_incomplete):
        return share
    if run.scored is None:  # The metrics are all there is, and only some count every item.
        return share if run.task.scorer.unanswered and not run.is_unfinished else None
    # The metrics may leave out the items that have no reply.
    predictions = run.scored.predictions
    return share * (len(predictions.items) / len(predictions.asked or predictions.items))


def why_unranked(run: TaskRun) -> Unranked | None:
    """Say why a run cannot be ranked, if it cannot."""
    task, scorer, noun = run.task, run.task.scorer, run.task.info.noun
    lacks_judge = task.judge and not run.summary.details.get("judge")
    if run.is_unfinished:
        reason = f"It stopped with replies to {_replied(run)}."
        if not run.signature.is_incomplete:
            step = "its judge had finished" if task.judge else "it wrote its result"
            reason = f"It stopped before {step}."
        judge = {"judge": "SPEC"} if lacks_judge else {}
        return _to_rerun(run, "unfinished", reason, "To resume it", judge)
    if run.signature.is_incomplete:
        return Unranked(INCOMPLETE, f"It has replies to {_replied(run)}.")
    if lacks_judge:
        reason = "No judge has read its replies."
        return _to_rerun(run, "not judged", reason, "To judge them", {"judge": "SPEC"})
    if run.summary.metrics.get(scorer.primary[0]) is None:
        return Unranked("no score", f"Its {noun} give no {scorer.primary[0]}.")
    if run.scored and (change := change_on_rescoring(task, run.summary, run.scored.summary)):
        reason = f"Its stored result is shown, but its replies now score {change}."
        return _to_rerun(run, "out of date", reason, "To rewrite the result", {})
    if scorer.strict_metric and (coverage_of(run) or 0) < _LEAST_COVERAGE:
        return Unranked("too few answers", f"It answered under half of the {noun}.")
    return None


def why_unofficial(run: TaskRun) -> str:
    """Give a benchmark's result's deviations from the protocol, which are its first warning."""
    if status_of(run.summary) != "not official" or not run.summary.warnings:
        return ""
    return f"Why it is not official: {run.summary.warnings[0].replace('`', '')}"


def change_on_rescoring(task: Task, stored: Summary, fresh: Summary) -> str | None:
    """Describe how a later release, or an edit to the folder, has changed a result."""
    lost_status = "as not official" if stored.official and not fresh.official else None
    return change_of_score(task, stored.metrics, fresh.metrics) or lost_status


def change_of_score(task: Task, stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> str | None:
    """Give the first primary metric that is no longer as it was stored."""
    for key in task.scorer.primary:
        was, now = stored.get(key), fresh.get(key)
        if was != now and (was is None or now is None or not math.isclose(was, now)):
            return f"{format_metric(key, now)} in {key}"
    return None


def _replied(run: TaskRun) -> str:
    """Say how many of its items have a reply."""
    details = run.summary.details
    lacking = sum(details.get(name, 0) for name in ("n_absent", "n_failed", "n_missing_audio"))
    return f"{run.total - lacking:,} of {run.total:,} {run.task.info.noun}"


def _to_rerun(
    run: TaskRun, status: str, reason: str, remedy: str, options: dict[str, Any]
) -> Unranked:
    command = command_of(run)
    if command is None or run.folder is None:
        return Unranked(status, reason)
    if not migrate.can_resume(command.record):
        return Unranked(status, reason, "An earlier release began it. Run it into a new folder.")
    if command.obstacle:
        return Unranked(status, reason, f"{remedy}, repeat the Python call that began it.")
    command = replace(command, options={**command.options, **options})
    line = command.line(run.folder.absolute().parent)
    return Unranked(status, reason, command.introduced_by(remedy), line)
