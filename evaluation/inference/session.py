"""The session, which is the only way to ask a model."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.inference import stored_replies
from vocaleval.evaluation.inference.agreement import AllGather, start_on_all_ranks
from vocaleval.evaluation.inference.batches import Batcher
from vocaleval.evaluation.inference.jobs import Workload
from vocaleval.evaluation.inference.workers import answer_pending
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.journal import Journal

_log = logging.getLogger("vocaleval")


@dataclass(frozen=True)
class CachedReply:
    """A reply to the same request in another task, and the true precision that it was made in."""

    row: Response
    precision: str | None


class Session:
    """Asks one model: from the cache if it can, and otherwise in batches, with the retry.

    Args:
        model: The model, which starts only once a question needs it.
        all_gather: Exchanges a document with the other ranks, each of which must make the same
            calls of ``ask``. They then take the same path, in the same precision.
        quiet: Show no progress bar.

    Attributes:
        precision: The precision that the model really computes in, once it has started.
        settings: What is worth recording about the latest call of ``ask``.
    """

    def __init__(
        self, model: Model, all_gather: AllGather | None = None, *, quiet: bool = False
    ) -> None:
        self.model, self._all_gather, self._quiet = model, all_gather, quiet
        self.precision: str | None = None
        self.settings: dict[str, Any] = {}
        self._started_for: str | None = None
        self._cache: dict[str, CachedReply] = {}

    def ask(self, work: Workload, folder: RunFolder | None = None) -> list[Response]:
        """Return a row for each question. One that has a reply in the folder is not asked again.

        Raises:
            InputError: The model cannot answer such questions, or did not give the stored replies.
            RunError: Requests keep failing.
        """
        folder = folder or RunFolder()
        journal, self.settings = folder.journal, {}
        self.verify(work, folder)
        if cached := self.cached_replies(work, journal):
            _log.info("%s: %d replies are shared with another task.", work.name, len(cached))
            for precision in {reply.precision for reply in cached}:
                folder.begin(precision, {})
            for reply in cached:
                self.model.require_served_as(reply.row.served_model)
            journal.extend([reply.row for reply in cached])
        if self._all_gather or not all(journal.has_reply(q.id) for q in work.questions):
            self._generate(work, folder)
            folder.note(self.settings)
            if cut := self.model.found_cut(journal.replies):
                journal.extend(cut)
        return [journal.rows[question.id] for question in work.questions]

    def verify(self, work: Workload, folder: RunFolder) -> None:
        """Check, once, that this model gave the stored replies to some questions."""
        model = self.model
        if model.is_vouched_for or not folder.inherited:
            return
        for name in dict.fromkeys(row.served_model for row in folder.journal.replies):
            model.require_served_as(name)
        if model.is_opaque:
            if folder.inherited.isdisjoint(question.id for question in work.questions):
                return
            stored_replies.spot_check(model, work, folder, Session(model, quiet=True).ask)
        folder.inherited.clear()

    def remember(self, rows: Iterable[Response], precision: str | None) -> None:
        """Cache this model's replies and their true precision, for any later equal request."""
        for row in rows:
            if row.request_hash and not row.failed:
                self._cache[row.request_hash] = CachedReply(row, precision)

    def cached_replies(self, work: Workload, journal: Journal) -> list[CachedReply]:
        """Return the cached replies to the questions that the journal lacks, under their ids."""
        if not self._cache:
            return []
        replies = []
        for question in work.questions:
            if journal.has_reply(question.id):
                continue
            found = self._cache.get(question.request_hash(work.source, work.decoding))
            if found and not stored_replies.has_changed(work.source, question, found.row):
                row = replace(found.row, id=question.id, usage={})  # Its tokens are counted once.
                replies.append(CachedReply(row, found.precision))
        return replies

    def release(self) -> None:
        """Free the model's memory. A later question loads the model again."""
        self._started_for = None
        self.model.release()

    def _generate(self, work: Workload, folder: RunFolder) -> None:
        if self._started_for != work.name:
            self._start(work, self._all_gather or (lambda report: [report]))
        folder.begin(self.precision, self.settings)
        journal = folder.journal
        if not work.questions:
            return
        done = sum(journal.has_reply(question.id) for question in work.questions)
        unit = "clip" if work.questions[0].audio else "request"
        with progress_bar(work.name, len(work.questions), done, unit, quiet=self._quiet) as bar:
            answer_pending(self.model, work, journal, bar.update, bool(journal.replies))
        self.settings |= self.model.report()

    def _start(self, work: Workload, all_gather: AllGather) -> None:
        start = partial(self._start_model, work) if work.questions else None
        settings, self.precision = start_on_all_ranks(start, self.model, all_gather)
        self.settings = {"batch_size": self.model.batch_size, "model": settings}
        self._started_for = work.name

    def _start_model(self, work: Workload) -> dict[str, Any]:
        example = work.questions[0].example(work.decoding)
        return self.model.start(example, Batcher(self.model, work).first_requests())
