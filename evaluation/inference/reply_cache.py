"""Replies that one model has given, for any later task that makes an equal request."""

from collections.abc import Iterable
from dataclasses import replace

from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.inference.stored_replies import has_changed
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.storage.journal import Journal


class ReplyCache:
    """Rows by the hash of their request, each with the true precision that it was made in."""

    def __init__(self) -> None:
        self._rows: dict[str, tuple[Response, str | None]] = {}

    def add(self, rows: Iterable[Response], precision: str | None) -> None:
        """Keep the rows that have a reply."""
        for row in rows:
            if row.request_hash and not row.failed:
                self._rows[row.request_hash] = row, precision

    def lacked_by(self, journal: Journal, work: Workload) -> list[tuple[Response, str | None]]:
        """Return the replies that a journal lacks, under its ids, with their precision."""
        if not self._rows:
            return []
        replies = []
        for question in work.questions:
            if journal.has_reply(question.id):
                continue
            key = question.request_hash(work.source, work.decoding)
            row, precision = self._rows.get(key, (None, None))
            if row and not has_changed(work.source, question, row):
                # Its tokens and its time are counted once.
                copy = replace(row, usage={}, latency_seconds=None, model_seconds=None, shared=True)
                replies.append((replace(copy, id=question.id), precision))
        return replies
