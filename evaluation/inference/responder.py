"""From loaded jobs to their final rows, with the protocol's retry."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from vocaleval.evaluation.core.requests import Response
from vocaleval.evaluation.inference.batches import Batcher, Window
from vocaleval.evaluation.inference.jobs import RequestJob
from vocaleval.evaluation.inference.reasoning import ReasoningRoom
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
        self._room = ReasoningRoom(
            self._ask, work.reasoning_budget, sees_prompt=model.sees_chat_template
        )

    def responses(self, window: Window) -> Iterator[Response]:
        """Yield the final row of each job in a window."""
        yield from (entry for entry in window if isinstance(entry, Response))
        jobs = [self._resumed(entry) for entry in window if isinstance(entry, RequestJob)]
        retry = self._work.retry
        for batch in self._batcher.batches([job for job in jobs if not job.row.retried]):
            if self._model.stopping.is_set():
                return
            second_attempts = []
            for job, row in self._room.answers(batch):
                if not (retry and retry.applies_to(row)):
                    yield row
                elif self._would_repeat(row):
                    yield replace(row, retried=True)
                else:
                    second_attempts.append(job.second_attempt(retry, row.usage))
            yield from self._final_rows(second_attempts)
        yield from self._final_rows([job for job in jobs if job.row.retried])

    def _resumed(self, job: RequestJob) -> RequestJob:
        """Skip the first attempt of a request of which only the second failed."""
        failure = self._failures.get(job.row.id)
        if self._work.retry and failure and failure.retried:
            return job.second_attempt(self._work.retry, failure.usage)
        return job

    def _would_repeat(self, row: Response) -> bool:
        """Tell whether a larger token budget is certain to give the same reply again."""
        is_greedy = not self._work.decoding.temperature
        return self._model.is_deterministic and is_greedy and row.finish_reason == "stop"

    def _final_rows(self, jobs: list[RequestJob]) -> Iterator[Response]:
        if jobs:
            yield from (row for _, row in self._room.answers(jobs))

    def _ask(self, jobs: list[RequestJob]) -> Iterator[tuple[RequestJob, Response]]:
        for job, outcome, seconds in self._batcher.outcomes(jobs, self._model.generate):
            if isinstance(outcome, str):
                yield job, job.failed(outcome)
            else:
                self._model.require_served_as(outcome.served_model)
                yield job, job.answered(outcome, seconds)
