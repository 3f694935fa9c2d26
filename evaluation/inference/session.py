"""The session, which is the only way to ask a model."""

import logging
from functools import partial
from typing import Any

from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.inference import stored_replies
from vocaleval.evaluation.inference.batches import Batcher
from vocaleval.evaluation.inference.ranks.agreement import common_precision, start_on_all_ranks
from vocaleval.evaluation.inference.ranks.group import Ranks
from vocaleval.evaluation.inference.ranks.shards import own_journal, shards_by_duration
from vocaleval.evaluation.inference.reply_cache import ReplyCache
from vocaleval.evaluation.inference.workers import answer_all
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.journal import Journal

_log = logging.getLogger("vocaleval")


class Session:
    """Asks one model: from the cache if it can, and otherwise in batches, with the retry.

    Args:
        model: The model, which starts only once a question needs it.
        ranks: The processes that share the questions. Each must make the same calls of ``ask``.
        cache: Replies that the model has given elsewhere.
        quiet: Show no progress bar.

    Attributes:
        precision: The precision that the model really computes in, once it has started.
        settings: What is worth recording about the latest call of ``ask``.
    """

    def __init__(
        self,
        model: Backend,
        ranks: Ranks | None = None,
        *,
        cache: ReplyCache | None = None,
        quiet: bool = False,
    ) -> None:
        self.model, self.ranks, self._quiet = model, ranks or Ranks(), quiet
        self.cache = cache or ReplyCache()
        model.budget.ranks = max(model.budget.ranks, self.ranks.size)
        self.precision: str | None = None
        self.settings: dict[str, Any] = {}
        self._started_for: str | None = None

    def ask(self, work: Workload, folder: RunFolder | None = None) -> list[Response]:
        """Return a row for each question. One that has a reply in the folder is not asked again.

        Of several ranks, only rank 0 gives a folder, and only it gets the rows.

        Raises:
            InputError: The model cannot answer such questions, or did not give the stored replies.
            RunError: Requests keep failing.
        """
        folder = folder or RunFolder()
        journal, ranks, self.settings = folder.journal, self.ranks, {}
        self.verify(work, folder)
        self._take_cached(work, folder)
        pending = [at for at, q in enumerate(work.questions) if not journal.has_reply(q.id)]
        shards = ranks.on_first(lambda: shards_by_duration(work, pending, ranks.size))
        if any(shards):
            shard = work.shard(shards[ranks.rank])
            self._start(shard)
            folder.begin(self.precision, self.settings, ranks.size)
            self._answer(work, shard, journal)
            folder.note(self.settings)
            if cut := self.model.found_cut(journal.replies):
                journal.extend(cut)
        return [] if ranks.rank else [journal.rows[question.id] for question in work.questions]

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

    def release(self) -> None:
        """Free the model's memory. A later question loads the model again."""
        self._started_for = None
        self.model.release()

    def _take_cached(self, work: Workload, folder: RunFolder) -> None:
        if not (cached := self.cache.lacked_by(folder.journal, work)):
            return
        _log.info("%s: %d replies are shared with another task.", work.name, len(cached))
        rows, precisions = zip(*cached, strict=True)
        for precision in set(precisions):
            folder.begin(precision, {}, self.ranks.size)
        for row in rows:
            self.model.require_served_as(row.served_model)
        folder.journal.extend(rows)

    def _start(self, shard: Workload) -> None:
        # Of several ranks, some may have had no questions the last time.
        if self._started_for == shard.name and self.ranks.size == 1:
            return
        start = partial(self._start_model, shard) if shard.questions else None
        settings = start_on_all_ranks(self.ranks, self.model, start)
        self.precision = common_precision(self.ranks, settings.get("precision"))
        self.settings = {"batch_size": self.model.batch_size, "model": settings}
        self._started_for = shard.name

    def _start_model(self, shard: Workload) -> dict[str, Any]:
        example = shard.questions[0].example(shard.decoding)
        return self.model.start(example, Batcher(self.model, shard).first_requests())

    def _answer(self, work: Workload, shard: Workload, journal: Journal) -> None:
        """Answer this rank's shard of what a journal lacks, and leave all the rows in rank 0's."""
        model, ranks = self.model, self.ranks
        failures, has_worked, served_model = ranks.on_first(
            lambda: (
                journal.take_failures(q.id for q in work.questions),
                bool(journal.replies),
                model.served_model,
            )
        )
        model.require_served_as(served_model)
        done = sum(journal.has_reply(question.id) for question in work.questions)
        unit = "clip" if work.questions[0].audio else "request"
        with (
            own_journal(ranks, journal) as own,
            ranks.working(work.name, len(shard.questions), done, unit, quiet=self._quiet) as on_row,
        ):
            if shard.questions:
                answer_all(model, shard, own, failures, on_row, has_worked=has_worked)
                self.settings |= model.report()
        if ranks.size > 1:
            for row in journal.replies:
                model.require_served_as(row.served_model)
            reports = ranks.gather({"requests": len(shard.questions), **self.settings})
            first = next(report for report in reports if report["requests"])
            self.settings = {key: first[key] for key in ("batch_size", "model")}
            self.settings["ranks"] = reports
