"""From loaded jobs to their final rows, with the protocol's retry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from vocaleval.evaluation.core.requests import Reply, Response
from vocaleval.evaluation.inference.batches import Batcher, Window
from vocaleval.evaluation.inference.jobs import Attempts, RequestJob
from vocaleval.evaluation.inference.reasoning import ReasoningRoom
from vocaleval.evaluation.inference.refill import Outcome, Refill
from vocaleval.evaluation.inference.workload import Workload
from vocaleval.evaluation.models.base import Backend


class Responder:
    """Makes each request's attempts.

    Args:
        model: A model that has started.
        work: The questions' decoding and retry.
        batcher: What loads and batches the questions.
        failures: The rows of those that failed in an earlier launch, by id.
    """

    def __init__(
        self, model: Backend, work: Workload, batcher: Batcher, failures: Mapping[str, Response]
    ) -> None:
        self._model, self._work, self._batcher, self._failures = model, work, batcher, failures
        self._refill = Refill(model, batcher)
        self._room = ReasoningRoom(
            self._ask_alone, work.reasoning_budget, sees_prompt=model.sees_chat_template
        )
        self._begun: dict[str, Attempts] = {}
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def responses(self, window: Window) -> Iterator[Response]:
        """Start on each job in a window, and yield the final rows that come meanwhile."""
        yield from (entry for entry in window if isinstance(entry, Response))
        jobs = [entry for entry in window if isinstance(entry, RequestJob)]
        for batch in self._batcher.batches(jobs):
            if self._model.stopping.is_set():
                return
            # Only here, so that no reply is paid for and then lost for want of its retry.
            self._model.budget.check()
            self._begun.update((job.row.id, self._attempts(job)) for job in batch)
            yield from self._final_rows([next(self._begun[job.row.id]) for job in batch])

    def remaining(self) -> Iterator[Response]:
        """Yield the final rows of the jobs that the model's running batch still holds."""
        while self._refill.is_busy and not self._model.stopping.is_set():
            further: list[RequestJob] = []
            yield from self._continued(self._refill.advance(), further)
            yield from self._final_rows(further)

    def _attempts(self, job: RequestJob) -> Attempts:
        retry, failure = self._work.retry, self._failures.get(job.row.id)
        if retry and failure and failure.retried:  # Only its second attempt failed.
            return (yield from self._room.attempts(job.second_attempt(retry, failure.usage)))
        row = yield from self._room.attempts(job)
        if not (retry and retry.applies_to(row)):
            return row
        if self._would_repeat(row):
            return replace(row, retried=True)
        return (yield from self._room.attempts(job.second_attempt(retry, row.usage)))

    def _would_repeat(self, row: Response) -> bool:
        """Tell whether a larger token budget is certain to give the same reply again."""
        is_greedy = not self._work.decoding.temperature
        return self._model.is_deterministic and is_greedy and row.finish_reason == "stop"

    def _final_rows(self, jobs: list[RequestJob]) -> Iterator[Response]:
        """Submit attempts, and those that follow from them, one decoding at a time."""
        while jobs:
            decoding = jobs[0].request.decoding
            alike = [job for job in jobs if job.request.decoding == decoding]
            jobs = [job for job in jobs if job.request.decoding != decoding]
            yield from self._continued(self._refill.submit(alike), jobs)

    def _continued(
        self, outcomes: Iterable[Outcome], further: list[RequestJob]
    ) -> Iterator[Response]:
        """Yield the rows that are final, and add the next attempt of each other to ``further``."""
        for job, outcome, seconds in outcomes:
            try:
                further.append(self._begun[job.row.id].send(self._row(job, outcome, seconds)))
            except StopIteration as end:
                del self._begun[job.row.id]
                # Calls that overlap share the model's time, as the requests of a batch do.
                threads = min(self._model.concurrency, len(self._work.questions))
                share = round(self._seconds.pop(job.row.id) / threads, 6)
                yield replace(end.value, model_seconds=share if self._model.is_timed else None)

    def _ask_alone(self, job: RequestJob) -> Response:
        (outcome,) = self._batcher.outcomes([job], self._model.generate)
        return self._row(*outcome)

    def _row(self, job: RequestJob, outcome: Reply | str, seconds: float) -> Response:
        self._seconds[job.row.id] += seconds
        if isinstance(outcome, str):
            return job.failed(outcome)
        self._model.require_served_as(outcome.served_model)
        return job.answered(outcome)
