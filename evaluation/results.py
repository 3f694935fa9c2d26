"""A signed result, and the rule for calling one official."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

from vocaleval import __version__
from vocaleval.evaluation.messages import Decoding, Response, Retry
from vocaleval.evaluation.tasks.base import Submission, Task
from vocaleval.loaders.release import Release

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    """One task's scores. ``results.json`` holds the same fields.

    Attributes:
        task: The task's name.
        model: The model's name, if it is known.
        metrics: The official scorer's keys.
        breakdowns: The same keys for parts of the data, as ``by_category`` and the like.
        intervals: ``[low, high]`` by metric, for the metrics that have one.
        details: Counts and figures that the official scorer lacks.
        signature: Everything but the model that can change the number.
        official: The complete pinned data, under the official prompt and decoding, all heard.
        warnings: Each departure from that, and anything else that a reader should know.
    """

    task: str
    model: str | None
    metrics: dict[str, Any]
    breakdowns: dict[str, Any]
    intervals: dict[str, list[float]]
    details: dict[str, Any]
    signature: str
    official: bool
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``results.json`` holds."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def decoding_settings(decoding: Decoding, retry: Retry | None) -> dict[str, Any]:
    """Return decoding as ``run.json`` records it."""
    return {
        "do_sample": decoding.temperature > 0,
        **asdict(decoding),
        "retry_max_new_tokens": retry.max_new_tokens if retry else None,
    }


def make_result(
    task: Task, release: Release, submission: Submission, decoding: dict[str, Any] | None
) -> Result:
    """Score replies, and list how they depart from the official protocol.

    Args:
        task: Their task.
        release: The data that they answer.
        submission: The replies, and the items to score.
        decoding: The settings of our own run. None for an outside file.
    """
    items = submission.items
    rows = [submission.rows[item.id] for item in items if item.id in submission.rows]
    failed = [row for row in rows if row.failed]
    cut = [row for row in rows if row.cut]
    absent, total = len(items) - len(rows), len(release.items)
    official_decoding = decoding_settings(task.decoding, task.retry)
    changed = {k: v for k, v in (decoding or {}).items() if v != official_decoding.get(k)}

    departures = list(submission.departures)
    if release.difference:
        departures.append(f"The data is custom, not the official release: {release.difference}.")
    if len(items) < total:
        departures.append(f"The score covers {len(items)} of the data's {total} clips.")
    if submission.prompt == "unknown":
        departures.append("The prompt is unknown, since the file does not record it.")
    elif submission.prompt != "official":
        departures.append("The prompt is not the official one.")
    if changed:
        departures.append(f"The decoding is not the official one: {_settings(changed, ', ')}.")
    if absent:
        departures.append(
            f"{absent} of {len(items)} clips are absent from the file and count as wrong. "
            "Pass --partial to score only the rows present."
        )
    if failed:
        departures.append(
            f"{len(failed)} of {len(items)} requests failed and count as wrong; repeating a run "
            f"asks them again. The first, {failed[0].id}: {str(failed[0].error)[:300]!r}"
        )
    if cut:
        departures.append(
            f"{len(cut)} of {len(items)} clips were cut to the model's window, so it did not "
            "hear their end. See heard_seconds in the rows."
        )

    scores = task.score(items, submission.rows, submission.parser)
    at_budget = [row for row in rows if row.finish_reason == "length"]
    ids = "\n".join(sorted(item.id for item in items)).encode("utf-8", "replace")
    signature = {
        "data": f"custom-{release.fingerprint[:7]}" if release.difference else task.data_version,
        "items": "all" if len(items) == total else f"{len(items)}-{_short_hash(ids)}",
        "prompt": submission.prompt,
        "decoding": "unknown" if decoding is None else _settings(changed, ",") or "official",
        "parser": f"{submission.parser}-{task.parser_version}",
        "audio": f"cut-{len(cut)}" if cut else "full",
        "version": __version__,
    }
    return Result(
        task=task.name,
        model=submission.model,
        metrics=scores.metrics,
        breakdowns=scores.breakdowns,
        intervals={},
        details={
            **scores.details,
            "n_absent": absent,
            "n_failed": len(failed),
            "n_cut_clips": len(cut),
            "n_retried": sum(row.retried for row in rows),
            "n_ended_at_budget": len(at_budget),
        },
        signature="|".join([task.name, *(f"{key}:{value}" for key, value in signature.items())]),
        official=not departures,
        warnings=[*departures, *_budget_warnings(at_budget), *scores.warnings],
    )


def _budget_warnings(rows: list[Response]) -> list[str]:
    if not rows:
        return []
    empty = sum(not (row.response or "").strip() for row in rows)
    detail = f", {empty} of them still empty" if empty else ""
    return [
        f"{len(rows)} replies ended at the token budget{detail}. "
        "Raise --max-new-tokens if the model needs longer to answer."
    ]


def _settings(settings: dict[str, Any], separator: str) -> str:
    return separator.join(f"{key}={'off' if v is None else v}" for key, v in settings.items())


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:7]
