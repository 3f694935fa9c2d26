"""Putting jobs to a judge up to three times each. A job that has a verdict is not asked again."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from vocaleval.evaluation.benchmarks.vocalcoach.judge.jobs import BUDGETS, JudgeJob
from vocaleval.evaluation.core.hashing import judge_job_id
from vocaleval.evaluation.core.requests import JudgeDecoding, Question, Response
from vocaleval.evaluation.inference.session import Session
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.storage.folder import RunFolder
from vocaleval.metrics.vocalcoach.claims import reply_object

_ATTEMPTS = 3


class Attempts:
    """A judge and its journal, whose rows are named by their request's content and attempt.

    Attributes:
        failures: What went wrong in each attempt, by the name of each job that has no verdict.
    """

    def __init__(self, session: Session, folder: RunFolder, max_tokens: int | None) -> None:
        self._session, self._folder, self._max_tokens = session, folder, max_tokens
        self._journal = folder.journal
        self._used: dict[str, Response] = {}
        self._settled: set[str] = set()
        self.failures: dict[str, list[str]] = {}

    def verdicts(self, jobs: Mapping[str, JudgeJob], label: str) -> dict[str, Any]:
        """Return the first valid reply's object for each job of one phase that has one."""
        keys = {name: judge_job_id(job.system, job.document) for name, job in jobs.items()}
        distinct = {keys[name]: job for name, job in jobs.items()}
        if distinct:
            self._session.verify(self._workload(distinct, 0, label), self._folder)
        pending = {
            key: job
            for key, job in distinct.items()
            if key not in self._settled and self._verdict(key, job) is None
        }
        self._settled.update(distinct)
        # A job that failed in an earlier command starts afresh, or it could never be finished.
        spent = [key for key in pending if len(self._rows(key)) == _ATTEMPTS]
        if spent:
            self._journal.forget({row.id for key in spent for row in self._rows(key)})
        for attempt in range(_ATTEMPTS):
            if pending:
                self._session.ask(self._workload(pending, attempt, label), self._folder)
            pending = {key: job for key, job in pending.items() if self._verdict(key, job) is None}

        found = {key: self._verdict(key, job) for key, job in distinct.items()}
        for name, key in keys.items():
            self._used |= {row.id: row for row in self._rows(key)}
            if found[key] is None:
                self.failures[name] = [_read(row, jobs[name])[1] for row in self._rows(key)]
        return {name: found[key] for name, key in keys.items() if found[key] is not None}

    def usage(self) -> dict[str, int]:
        """Add up the tokens of every attempt behind the verdicts so far."""
        return dict(sum((Counter(row.usage) for row in self._used.values()), Counter()))

    def served_models(self) -> list[str]:
        """Name the models that a server answered those attempts with. One may be unnamed."""
        replies = (row for row in self._used.values() if row.finish_reason in ("stop", "length"))
        return sorted({row.served_model or "" for row in replies})

    def _workload(self, jobs: Mapping[str, JudgeJob], attempt: int, label: str) -> Workload:
        phase = next(iter(jobs.values())).phase
        budget = self._max_tokens or BUDGETS[phase][attempt]
        decoding = JudgeDecoding(budget, json_mode=phase != "correction")
        questions = [
            Question(f"{key}-{attempt + 1}", (job.document,), system=job.system)
            for key, job in jobs.items()
        ]
        name = f"{label}, attempt {attempt + 1}" if attempt else label
        return Workload(name, questions, decoding, prefetch=1)

    def _rows(self, key: str) -> list[Response]:
        rows = (self._journal.rows.get(f"{key}-{n + 1}") for n in range(_ATTEMPTS))
        return [row for row in rows if row]

    def _verdict(self, key: str, job: JudgeJob) -> Any:
        read = (_read(row, job) for row in self._rows(key))
        return next((document for document, fault in read if not fault), None)


def _read(row: Response, job: JudgeJob) -> tuple[Any, str]:
    """Return a reply's object, and what is wrong with it if anything is."""
    if row.error is not None:
        return None, row.error
    document = reply_object(row.response)
    ended = [] if row.finish_reason == "stop" else [f"finish reason {row.finish_reason}"]
    return document, ", ".join([*job.faults(document), *ended])
