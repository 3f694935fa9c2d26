"""The one loop: fetch audio ahead, ask in batches, and record each reply as it arrives."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval.evaluation.jobs import Job, load_job
from vocaleval.evaluation.messages import Decoding, Question, Reply, Response, Retry
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.store.journal import Journal
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.progress import progress_bar
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

# So many failures in a row end a run: soon if nothing has ever worked, and otherwise only once
# something has plainly broken, such as the network or the GPU.
_FAILURES_AT_START = 20
_FAILURES_LATER = 200
# After Ctrl-C, requests in flight get this long to bring in replies that are already paid for.
_GRACE_SECONDS = 5.0


class Runner:
    """Answers questions with one started model, on the audio of one source."""

    def __init__(
        self, model: Model, source: Source, decoding: Decoding, retry: Retry | None
    ) -> None:
        self._model, self._source, self._decoding, self._retry = model, source, decoding, retry

    def run(self, questions: Sequence[Question], journal: Journal, label: str, ahead: int) -> None:
        """Ask every question that has no reply yet, with up to ``ahead`` more loaded and waiting.

        Raises:
            RunError: Requests keep failing.
        """
        # Earlier failures come last, so that a run gets further however many always fail.
        pending = sorted(
            (q for q in questions if not journal.has_reply(q.id)),
            key=lambda question: question.id in journal.rows,
        )
        earlier = {q.id: journal.rows[q.id] for q in pending if q.id in journal.rows}
        done = len(questions) - len(pending)
        journal.forget(earlier)
        ahead = max(ahead, self._model.batch_size)
        loaded = prefetch(lambda q: self._load(q, earlier.get(q.id)), pending, ahead)
        taking = threading.Lock()

        def work() -> None:
            while not self._model.stopping.is_set():
                with taking:
                    batch = list(islice(loaded, self._model.batch_size))
                if not batch:
                    return
                for row in self._responses(batch):
                    tally.record(row)

        unit = "clip" if questions[0].audio else "request"
        with progress_bar(label, len(questions), done, unit) as bar:
            tally = _Tally(journal, bar, earlier, any(map(journal.has_reply, journal.rows)))
            try:
                _side_by_side(work, self._model.concurrency, self._model.stopping)
            finally:
                tally.close()
                with suppress(ValueError):  # After Ctrl-C, a thread may still be waiting on it.
                    loaded.close()

    def _load(self, question: Question, earlier: Response | None) -> Job | Response:
        try:
            job = load_job(question, self._source, self._decoding)
        except (InputError, RunError, MemoryError) as error:
            return Response(question.id, None, describe(error))
        if self._retry and earlier and earlier.retried:
            return job.retry(self._retry.max_new_tokens, earlier.usage)  # The first was answered.
        return job

    def _responses(self, batch: list[Job | Response]) -> Iterator[Response]:
        yield from (entry for entry in batch if isinstance(entry, Response))
        jobs = [entry for entry in batch if isinstance(entry, Job)]
        again = [job for job in jobs if job.row.retried]
        for job, row in self._ask([job for job in jobs if not job.row.retried]):
            answered = row.response is not None and row.finish_reason != "blocked"
            if self._retry and answered and self._retry.needed(row.response or ""):
                again.append(job.retry(self._retry.max_new_tokens, row.usage))
            else:
                yield row
        yield from (row for _, row in self._ask(again))

    def _ask(self, jobs: list[Job]) -> Iterator[tuple[Job, Response]]:
        """Answer a batch. If it fails, halve it, until a failure is one request's own."""
        if not jobs:
            return
        if len(jobs) <= self._model.batch_size:
            started = time.perf_counter()
            outcome = self._attempt(jobs)
            if not isinstance(outcome, str):
                latency = (time.perf_counter() - started) / len(jobs)
                for job, reply in zip(jobs, outcome, strict=True):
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
            return self._model.answer([job.request for job in jobs])
        except RunError:
            raise
        except MemoryError as error:
            if len(jobs) > 1:
                self._model.batch_size = (len(jobs) + 1) // 2
                _log.warning("Out of memory; the batch size is now %d.", self._model.batch_size)
            return f"Out of memory. Try a smaller --dtype, or --device-map auto. {describe(error)}"
        except Exception as error:
            return describe(error)


class _Tally:
    """Journals rows from any thread, and ends a run in which everything fails."""

    def __init__(
        self, journal: Journal, bar: Any, failed_before: Collection[str], has_worked: bool
    ) -> None:
        self._journal, self._bar, self._failed_before = journal, bar, failed_before
        self._has_worked, self._streak, self._open = has_worked, 0, True
        self._lock = threading.Lock()

    def record(self, row: Response) -> None:
        with self._lock:
            if not self._open:
                return
            self._journal.append(row)
            self._bar.update()
            if not row.failed:
                self._streak, self._has_worked = 0, True
            elif row.id not in self._failed_before or not self._has_worked:
                self._streak += 1
            if self._streak >= (_FAILURES_LATER if self._has_worked else _FAILURES_AT_START):
                raise RunError(
                    f"Stopped after {self._streak} requests failed in a row. Mend the cause and "
                    f"repeat the command. The last error: {row.error}"
                )

    def close(self) -> None:
        with self._lock:
            self._open = False


def _side_by_side(work: Callable[[], None], count: int, stopping: threading.Event) -> None:
    """Do the work in so many threads. When one fails, the rest finish what they have begun."""
    stopping.clear()
    if count == 1:
        return work()
    errors: list[BaseException] = []

    def guarded() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
            stopping.set()

    threads = [threading.Thread(target=guarded, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except KeyboardInterrupt:
        stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))
        raise
    if errors:
        raise errors[0]
    return None
