"""A session over several ranks. Rank 0 hands out shards, and each rank has its own journal."""

import uuid
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from vocaleval._errors import InputError
from vocaleval._util.progress import progress_bar
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.inference.jobs import Workload
from vocaleval.evaluation.inference.ranks.group import Document, RankGroup
from vocaleval.evaluation.inference.ranks.shards import shards_by_duration
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.inference.workers import answer_pending
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.storage import layout
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.evaluation.storage.journal import Journal, rank_journal


@dataclass(frozen=True)
class Assignment:
    """One task as this rank has planned it. The ranks' plans must agree."""

    work: Workload
    folder: RunFolder

    @property
    def questions_hash(self) -> str:
        """The hash of the questions' ids, in order."""
        return digest([question.id for question in self.work.questions])


class RankSession(Session):
    """Rank 0 calls ``ask``, while every other rank is in ``serve``."""

    def __init__(self, model: Model, group: RankGroup, assignments: Sequence[Assignment]) -> None:
        super().__init__(model)
        self._group = group
        self._assignments = {assignment.work.name: assignment for assignment in assignments}

    def serve(self) -> None:
        """Answer the shards that rank 0 hands out, until it dismisses this rank."""
        rank = self._group.rank
        for order in self._group.orders():
            own = self._assignments.get(order["task"])
            if own is None or order["questions"] != own.questions_hash:
                raise InputError(
                    f"Rank {rank} has other {order['task']} items than rank 0. Give every rank "
                    "the same command, data and --audio-dir."
                )
            if found := own.folder.differences(order["identity"]):
                raise InputError(
                    f"Rank {rank} differs from rank 0: {'; '.join(found)}. Give every rank the "
                    "same command and files."
                )
            self._group.report(self._answer_shard(order))

    def release(self) -> None:
        """Free the model's memory, and let the other ranks exit."""
        super().release()
        self._group.dismiss()

    def _generate(self, work: Workload, folder: RunFolder) -> None:
        folder.begin(None, {}, self._group.size)
        journal = folder.journal
        journal.forget(())  # This takes in the journals of an earlier launch's ranks.
        group, total = self._group, len(work.questions)
        pending = [at for at, q in enumerate(work.questions) if not journal.has_reply(q.id)]
        orders, done = self._orders(work, pending, journal), total - len(pending)
        with progress_bar(work.name, total, done) as bar:
            group.give(orders[1:])
            group.on_progress = lambda rows: bar.update(done + rows - bar.n)
            try:
                reports = [self._answer_shard(orders[0]), *group.reports()]
            finally:
                group.on_progress = None
            bar.update(total - bar.n)
        journal.reload()
        for row in journal.replies:
            self.model.require_served_as(row.served_model)
        first = next(report for report in reports if report["requests"])
        self.settings = {key: first[key] for key in ("batch_size", "model")} | {"ranks": reports}

    def _orders(self, work: Workload, pending: list[int], journal: Journal) -> list[Document]:
        """Create each rank's journal, with its shard's earlier failures, and return its order."""
        own, launch = self._assignments[work.name], uuid.uuid4().hex[:8]
        common = {
            "task": work.name,
            "identity": own.folder.record["identity"],
            "served_model": self.model.served_model,
            "questions": own.questions_hash,
            "has_worked": bool(journal.replies),
        }
        assert own.folder.path
        orders = []
        for rank, positions in enumerate(shards_by_duration(work, pending, self._group.size)):
            path = rank_journal(own.folder.path / layout.RESPONSES, rank, launch)
            failures = (journal.rows.get(work.questions[at].id) for at in positions)
            Journal(path).rewrite(filter(None, failures))
            orders.append(common | {"journal": path.name, "positions": positions})
        return orders

    def _answer_shard(self, order: Document) -> Document:
        group, own = self._group, self._assignments[order["task"]]
        assert own.folder.path
        if not (path := own.folder.path / order["journal"]).is_file():
            raise InputError(
                f"Rank {group.rank} does not see what rank 0 wrote in {path.parent}. Put --out on "
                "a file system that all the machines share."
            )
        shard = own.work.shard(order["positions"])
        group.on_failure = self.model.stopping.set
        self._start(shard, group.all_gather)
        self.model.require_served_as(order["served_model"])
        if group.rank == 0:
            own.folder.begin(self.precision, self.settings)
        group.all_gather({})  # No rank writes a reply until rank 0 has accepted the precision.
        if not shard.questions:
            return {"requests": 0}
        with closing(Journal(path)) as journal:
            answer_pending(self.model, shard, journal, group.count_row, order["has_worked"])
        group.check()
        return {"requests": len(shard.questions), **self.settings, **self.model.report()}
