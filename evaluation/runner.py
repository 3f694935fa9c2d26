"""The one loop: fetch audio ahead, ask in batches, and record each reply as it arrives."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from vocaleval._errors import InputError, RunError, describe
from vocaleval.evaluation.messages import Decoding, Question, Reply, Request, Response, Retry
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.store.journal import Journal
from vocaleval.loaders.audio import Clip, audio_hash, decode_clip, read_bytes
from vocaleval.loaders.prefetch import prefetch
from vocaleval.loaders.progress import progress_bar
from vocaleval.loaders.sources import Source

_log = logging.getLogger("vocaleval")

# So many failures in a row end a run: soon if nothing has ever worked, and otherwise only once
# something has plainly broken, such as the network or the GPU.
_FAILURES_AT_START = 20
_FAILURES_LATER = 200


@dataclass(frozen=True)
class _Job:
    id: str
    request: Request
    audio_hash: str
    retried: bool = False


class Runner:
    """Answers questions with one model, on the audio of one source."""

    def __init__(
        self, model: Model, source: Source, decoding: Decoding, retry: Retry | None
    ) -> None:
        self._model, self._source, self._decoding, self._retry = model, source, decoding, retry

    def start(self, question: Question) -> dict[str, Any]:
        """Load the model for questions like this one, and return the settings it reports."""
        silence = dict.fromkeys(question.files, Clip(np.zeros(16_000, np.float32), 16_000))
        return self._model.start(question.request(silence, self._decoding))

    def run(self, questions: Sequence[Question], journal: Journal, label: str) -> None:
        """Ask every question that has no reply yet.

        Raises:
            RunError: Requests keep failing, or none has a reply in the end.
        """
        # Earlier failures come last, so that a run gets further however many always fail.
        pending = sorted(
            (q for q in questions if not journal.has_reply(q.id)),
            key=lambda question: question.id in journal.rows,
        )
        failed_before = {question.id for question in pending if question.id in journal.rows}
        done = len(questions) - len(pending)
        journal.forget(failed_before)
        with (
            closing(prefetch(self._load, pending, max(32, 2 * self._model.batch_size))) as loaded,
            progress_bar(label, len(questions), done) as bar,
        ):
            for row in _until_broken(self._responses(loaded), failed_before, bool(done)):
                journal.append(row)
                bar.update()
        if not any(journal.has_reply(question.id) for question in questions):
            raise RunError(
                "Every request failed, so there is no score. The first error: "
                f"{journal.rows[questions[0].id].error}"
            )

    def _load(self, question: Question) -> _Job | Response:
        try:
            data = {name: read_bytes(self._source.fetch(name)) for name in question.files}
            clips = {name: decode_clip(content, name) for name, content in data.items()}
        except (InputError, RunError, MemoryError) as error:
            return Response(question.id, None, describe(error))
        return _Job(question.id, question.request(clips, self._decoding), audio_hash(data.values()))

    def _responses(self, loaded: Iterator[_Job | Response]) -> Iterator[Response]:
        while batch := list(islice(loaded, self._model.batch_size)):
            yield from (entry for entry in batch if isinstance(entry, Response))
            again = []
            for job, row in self._ask([entry for entry in batch if isinstance(entry, _Job)]):
                if self._retry and row.response is not None and self._retry.needed(row.response):
                    decoding = replace(self._decoding, max_new_tokens=self._retry.max_new_tokens)
                    request = replace(job.request, decoding=decoding)
                    again.append(replace(job, request=request, retried=True))
                else:
                    yield row
            yield from (row for _, row in self._ask(again))

    def _ask(self, jobs: list[_Job]) -> Iterator[tuple[_Job, Response]]:
        """Answer a batch. If it fails, halve it, until a failure is one request's own."""
        if not jobs:
            return
        if len(jobs) <= self._model.batch_size:
            started = time.perf_counter()
            outcome = self._attempt(jobs)
            if not isinstance(outcome, str):
                latency = (time.perf_counter() - started) / len(jobs)
                for job, reply in zip(jobs, outcome, strict=True):
                    yield job, _row(job, reply, latency)
                return
            if len(jobs) == 1:
                yield jobs[0], _row(jobs[0], outcome, None)
                return
        yield from self._ask(jobs[: len(jobs) // 2])
        yield from self._ask(jobs[len(jobs) // 2 :])

    def _attempt(self, jobs: list[_Job]) -> list[Reply] | str:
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


def _row(job: _Job, outcome: Reply | str, latency: float | None) -> Response:
    seconds = sum(clip.duration_seconds for clip in job.request.audio)
    if isinstance(outcome, str):
        return Response(job.id, None, outcome, audio_seconds=seconds, heard_seconds=0.0)
    return Response(
        job.id,
        outcome.text,
        audio_seconds=seconds,
        heard_seconds=seconds if outcome.heard_seconds is None else outcome.heard_seconds,
        finish_reason=outcome.finish_reason,
        retried=job.retried,
        latency_seconds=latency and round(latency, 6),
        usage=outcome.usage,
        audio_hash=job.audio_hash,
    )


def _until_broken(
    rows: Iterator[Response], failed_before: Collection[str], has_worked: bool
) -> Iterator[Response]:
    streak = 0
    for row in rows:
        yield row
        if not row.failed:
            streak, has_worked = 0, True
        elif row.id not in failed_before or not has_worked:
            streak += 1
        if streak >= (_FAILURES_LATER if has_worked else _FAILURES_AT_START):
            raise RunError(
                f"Stopped after {streak} requests failed in a row. Mend the cause and repeat "
                f"the command. The last error: {row.error}"
            )
