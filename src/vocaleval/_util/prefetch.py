"""Doing slow work on items concurrently, a bounded distance ahead of their consumer."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetch(
    work: Callable[[T], R],
    items: Iterable[T],
    ahead: int = 32,
    workers: int = 8,
    stopping: threading.Event | None = None,
    grace_seconds: float = 1.0,
) -> Generator[R]:
    """Yield ``work(item)`` in order, with at most ``ahead`` results waiting.

    The threads are daemons, unlike an executor's, so that Ctrl-C does not have to wait for a
    download that is sitting out a rate limit. If the results are abandoned, ``stopping`` is set,
    and the work that has begun gets ``grace_seconds`` to finish.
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
            del job, item, future  # An idle thread must not keep its last result in memory.

    def first_result() -> R:
        waiting[0].exception()  # Wait for it while it still counts as running.
        return waiting.popleft().result()

    for _ in range(workers):
        threading.Thread(target=serve, name="vocaleval-prefetch", daemon=True).start()
    try:
        for item in items:
            waiting.append(Future())
            jobs.put((item, waiting[-1]))
            if len(waiting) >= ahead:
                yield first_result()
        while waiting:
            yield first_result()
    finally:
        running = [future for future in waiting if not future.cancel()]
        if running and stopping:
            stopping.set()
        for _ in range(workers):
            jobs.put(None)
        # A daemon thread that is inside PyTorch when Python exits aborts the process.
        wait(running, grace_seconds)


class MemoryBudget:
    """Bounds read-ahead in bytes. Items are let in, in order, while some of the budget is free.

    So one item may overdraw it, and an item of any size is loaded in the end.
    """

    def __init__(self, most_bytes: int = 512 << 20) -> None:
        self.most_bytes = most_bytes
        self._used, self._turn, self._is_closed = 0, 0, False
        self._changed = threading.Condition()

    def prefetch(
        self,
        work: Callable[[T], R],
        items: Iterable[T],
        cost: Callable[[T], int],
        held: Callable[[R], int] = lambda _: 0,
        ahead: int = 32,
    ) -> Generator[R]:
        """Yield ``work(item)`` in order.

        Args:
            work: Loads an item.
            items: The items.
            cost: Estimates the bytes that the work needs while it lasts.
            held: Returns the bytes that a result keeps, until the consumer calls ``release``.
            ahead: The most results that may wait.
        """

        def admitted(entry: tuple[int, T]) -> R:
            turn, item = entry
            self._take(turn, needed := cost(item))
            kept = 0
            try:
                kept = held(result := work(item))
                return result
            finally:
                self.release(needed - kept)

        with closing(prefetch(admitted, enumerate(items), ahead)) as results:
            try:
                for result in results:  # noqa: UP028 (`yield from` would close it first)
                    yield result
            finally:
                self.close()

    def release(self, size: int) -> None:
        """Give bytes back."""
        with self._changed:
            self._used -= size
            self._changed.notify_all()

    def close(self) -> None:
        """Turn away the items that are waiting."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _take(self, turn: int, size: int) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_closed or (turn == self._turn and self._used < self.most_bytes)
            )
            if self._is_closed:
                raise CancelledError
            self._used, self._turn = self._used + size, turn + 1
            self._changed.notify_all()
