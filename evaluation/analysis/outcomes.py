"""What became of a run's requests. One that got no reply says nothing about the model."""

from collections import Counter
from dataclasses import replace
from typing import Any

from vocaleval.evaluation.core.requests import MISSING_AUDIO, Response
from vocaleval.evaluation.core.scores import Predictions
from vocaleval.evaluation.core.task import Task


def scorable(task: Task, predictions: Predictions, *, partial: bool = False) -> Predictions:
    """Leave out the items with no reply, unless the benchmark's authors have a rule for them.

    With ``partial``, or if people answered, they are left out in any case. There may be no item.
    """
    asked, partial = predictions.items, partial or bool(predictions.listeners)
    answered = list(filter(predictions.has_reply, asked))
    if len(answered) == len(asked) or (task.scorer.unanswered and not partial):
        return predictions
    items = task.sampling.complete(answered)
    return replace(predictions, items=items, asked=asked, is_partial=partial)


class Outcomes:
    """The rows of some predictions, sorted by outcome."""

    def __init__(self, predictions: Predictions) -> None:
        asked = predictions.asked or predictions.items
        self.total = len(asked)
        self.rows = [predictions.rows[item.id] for item in asked if item.id in predictions.rows]
        self.absent = self.total - len(self.rows)
        self.replies = [row for row in self.rows if not row.failed]
        self.unplayed = self._ended(MISSING_AUDIO)
        self.failed = [r for r in self.rows if r.failed and r.finish_reason != MISSING_AUDIO]
        self.cut = [row for row in self.rows if row.cut]
        self.blocked = self._ended("blocked")
        self.at_budget = self._ended("length")
        self.empty = [row for row in self._ended("stop") if _is_empty(row)]
        self._is_partial = predictions.is_partial

    def _ended(self, reason: str) -> list[Response]:
        return [row for row in self.rows if row.finish_reason == reason]

    def counts(self) -> dict[str, Any]:
        """Count the rows of each outcome and the tokens, and name the models that servers named."""
        usage: Counter[str] = Counter()
        for row in self.rows:
            usage.update(row.usage)
        served = sorted({row.served_model for row in self.replies if row.served_model})
        return {
            "n_absent": 0 if self._is_partial else self.absent,
            "n_failed": len(self.failed),
            "n_missing_audio": len(self.unplayed),
            "n_cut_clips": len(self.cut),
            "n_retried": sum(row.retried for row in self.rows),
            "n_ended_at_budget": len(self.at_budget),
            "n_blocked": len(self.blocked),
            "n_empty": len(self.empty),
            "usage": dict(usage),
            **({"served_models": served} if served else {}),
        }

    def unanswered(self, task: Task) -> str | None:
        """Say how many items got no reply, and why."""
        if len(self.replies) == self.total:
            return None
        causes = _counted(
            (self.absent, "are absent"),
            (
                len(self.unplayed),
                f"have missing audio (`vocaleval data check {task.name}` says where to get it, "
                "and how to supply it)",
            ),
            (len(self.failed), "failed"),
        )
        lacking = f"{self.total - len(self.replies)} of {self.total} {task.info.noun}"
        sentence = f"{lacking} got no reply: {', and '.join(causes)}."
        if not self.failed:
            return sentence
        error = " ".join(str(self.failed[0].error).split())[:300].removesuffix(".")
        return f"{sentence} The first error, of {self.failed[0].id}: {error}."

    def deviations(self, task: Task) -> list[str]:
        """Describe the replies that are not known to follow the protocol."""
        of = f"of {self.total} {task.info.noun}"
        caveats = Counter(row.caveat for row in self.replies if row.caveat)
        return _counted(
            (
                len(self.cut),
                f"{of} were cut to the model's window, so it did not hear their end. "
                "See heard_seconds in the rows.",
            ),
            (
                sum(row.joined for row in self.rows),
                f"{of} were played as one clip, with a second of silence between its parts and "
                "our own words for where each is, since the model takes one clip per prompt.",
            ),
            *((count, f"of {self.total} replies: {text}") for text, count in caveats.items()),
        )

    def remarks(self) -> list[str]:
        """Describe the replies that are the model's own, though they are hardly answers."""
        empty = sum(map(_is_empty, self.at_budget))
        detail = f", {empty} of them still empty" if empty else ""
        return _counted(
            (
                len(self.at_budget),
                f"replies ended at the token budget{detail}. "
                "Raise --max-new-tokens if the model needs longer to answer.",
            ),
            (len(self.blocked), "requests were blocked by the provider. See raw in the rows."),
            (len(self.empty), "replies are empty."),
        )


def _is_empty(row: Response) -> bool:
    return not (row.response or "").strip()


def _counted(*sentences: tuple[int, str]) -> list[str]:
    return [f"{count} {rest}" for count, rest in sentences if count]
