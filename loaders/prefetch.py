"""Doing slow work on items concurrently, a bounded distance ahead of their consumer."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_GRACE_SECONDS = 1.0


def prefetch(
    work: Callable[[T], R], items: Iterable[T], ahead: int = 32, workers: int = 8
) -> Generator[R]:
    """Yield ``work(item)`` in order, with at most ``ahead`` results waiting.

    The threads are daemons, unlike an executor's, so that Ctrl-C does not have to wait for a
    download that is sitting out a rate limit.
    """
    jobs: queue.SimpleQueue[tuple[T, Future[R]] | None] = queue.SimpleQueue()
    waiting: deque[Future[R]] = deque()

    def serve() -> None:
        while (job := jobs.get()) is not None:
            item, future = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    for _ in range(workers):
        threading.Thread(target=serve, name="vocaleval-prefetch", daemon=True).start()
    try:
        for item in items:
            waiting.append(Future())
            jobs.put((item, waiting[-1]))
            if len(waiting) >= ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        running = [future for future in waiting if not future.cancel()]
        for _ in range(workers):
            jobs.put(None)
        # A daemon thread that is inside PyTorch when Python exits aborts the process.
        wait(running, _GRACE_SECONDS)
