"""Loading audio ahead of the model, forming batches, and making the protocol's retry."""

import logging
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice, takewhile

from vocaleval._errors import InputError, RunError, describe
from vocaleval._util.prefetch import MemoryBudget, prefetch
from vocaleval.evaluation.core.batching import within_budget
from vocaleval.evaluation.core.requests import Question, Reply, Request, Response
from vocaleval.evaluation.inference.jobs import Job, Workload, decoded_bytes, load_job
from vocaleval.evaluation.inference.reasoning import ReasoningRoom
from vocaleval.evaluation.models.base import Model

_log = logging.getLogger("vocaleval")

_LOADING_GRACE_SECONDS = 1.0  # After Ctrl-C, a download that takes longer is abandoned.
_MAX_TRIED = 8  # In search of a few clips for the start-up checks.

#: Enough jobs for two batches. A question whose audio cannot be loaded is already a failed row.
Window = list[Job | Response]


class Batcher:
    """Puts one workload's questions to a model, in batches of similar length."""

    def __init__(self, model: Model, work: Workload) -> None:
        self._model, self._work, self._budget = model, work, MemoryBudget()
        self._room = ReasoningRoom(
            self._ask_in_batches, work.reasoning_budget, sees_prompt=model.sees_chat_template
        )

    def first_requests(self) -> Iterator[Request]:
        """Yield a few of the workload's own requests, loading each only when it is asked for."""
        jobs = map(self._job, self._work.questions[:_MAX_TRIED])
        return (job.request for job in jobs if isinstance(job, Job))

    def windows(
        self, questions: Sequence[Question], failures: Mapping[str, Response]
    ) -> Generator[Window]:
        """Load the whole of the next window while the model answers the current one.

        Args:
            questions: What to load.
            failures: The rows of those that failed in an earlier run, by id.
        """
        loaded = self._budget.prefetch(
            lambda question: self._prepared(question, failures.get(question.id)),
            questions,
            lambda question: decoded_bytes(question, self._work.source),
            _bytes_of,
            self._work.prefetch,
        )
        ended, gathering = threading.Event(), threading.Lock()
        wanted = takewhile(lambda _: not ended.is_set(), loaded)

        def gather(_: int) -> Window:
            with gathering:
                return self._window(wanted)

        windows = prefetch(gather, count(), ahead=2, workers=1)
        try:
            while window := next(windows):
                yield window
        finally:
            ended.set()
            self._budget.close()
            windows.close()
            if gathering.acquire(timeout=_LOADING_GRACE_SECONDS):
                loaded.close()
                gathering.release()

    def responses(self, window: Window) -> Iterator[Response]:
        """Yield the final row of each job in a window, and then free the window's audio."""
        yield from (entry for entry in window if isinstance(entry, Response))
        jobs = [entry for entry in window if isinstance(entry, Job)]
        retry = self._work.retry
        for batch in self._batches([job for job in jobs if not job.row.retried]):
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
        size = sum(map(_bytes_of, window))
        window.clear()
        self._budget.release(size)

    def _would_repeat(self, row: Response) -> bool:
        """Tell whether a larger token budget is certain to give the same reply again."""
        is_greedy = not self._work.decoding.temperature
        return self._model.is_deterministic and is_greedy and row.finish_reason == "stop"

    def _final_rows(self, jobs: list[Job]) -> Iterator[Response]:
        return (row for _, row in self._room.answers(jobs))

    def _ask_in_batches(self, jobs: list[Job]) -> Iterator[tuple[Job, Response]]:
        return (answer for batch in self._batches(jobs) for answer in self._ask(batch))

    def _job(self, question: Question) -> Job | Response:
        try:
            return load_job(question, self._work)
        except (InputError, RunError, MemoryError) as error:
            return Response(question.id, None, describe(error))

    def _prepared(self, question: Question, failure: Response | None) -> Job | Response:
        if isinstance(job := self._job(question), Response):
            return job
        with suppress(Exception):  # The model meets the fault again, and fails this row alone.
            if (prepared := self._model.prepare(job.request)) is not None:
                job = replace(job, request=replace(job.request, prepared=prepared))
        if self._work.retry and failure and failure.retried:  # Only its second attempt failed.
            return job.second_attempt(self._work.retry, failure.usage)
        return job

    def _window(self, loaded: Iterator[Job | Response]) -> Window:
        size = self._model.batch_size
        window, held = [], 0
        for entry in islice(loaded, 2 * size if size > 1 else 1):
            window.append(entry)
            held += _bytes_of(entry)
            if held >= self._budget.most_bytes / 2:  # The next window needs the other half.
                break
        return window

    def _batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        model = self._model
        batches = within_budget(
            jobs, lambda job: model.size(job.request), model.batch_tokens, model.batch_size
        )
        for number, batch in enumerate(batches):
            if number and model.stopping.is_set():
                return
            yield batch

    def _ask(self, jobs: list[Job]) -> Iterator[tuple[Job, Response]]:
        """Answer a batch. If that fails, halve it, until the failure is one request's own."""
        if len(jobs) <= self._model.batch_size:
            started = time.perf_counter()
            outcome = self._attempt(jobs)
            if not isinstance(outcome, str):
                latency = (time.perf_counter() - started) / len(jobs)
                for job, reply in zip(jobs, outcome, strict=True):
                    self._model.require_served_as(reply.served_model)
                    yield job, job.answered(reply, latency)
                return
            if len(jobs) == 1:
                yield jobs[0], jobs[0].failed(outcome)
                return
        yield from self._ask(jobs[: len(jobs) // 2])
        yield from self._ask(jobs[len(jobs) // 2 :])

    def _attempt(self, jobs: list[Job]) -> list[Reply] | str:
        """Return the replies or the error's text. The error itself would pin device memory."""
        try:
            return self._model.generate([job.request for job in jobs])
        except RunError:
            raise
        except MemoryError as error:
            if len(jobs) > 1:
                self._model.batch_size = (len(jobs) + 1) // 2
                _log.warning("Out of memory; the batch size is now %d.", self._model.batch_size)
            return f"Out of memory. Try a smaller --dtype, or --device-map auto. {describe(error)}"
        except Exception as error:
            return describe(error)


def _bytes_of(entry: Job | Response) -> int:
    return entry.audio_bytes if isinstance(entry, Job) else 0
