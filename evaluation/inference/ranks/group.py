"""How ranks hear from each other, and notice that one has died.

There is no process group, and so no collective operation that could time out. Each rank keeps
one entry up to date in the launcher's key-value store, and a thread reads the others'.
"""

import itertools
import json
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval._util import files, launch
from vocaleval.evaluation.storage import layout

Document = dict[str, Any]

_POLL_SECONDS = 0.1
# A silent rank is dead once its lock is free. A lock can outlive a whole machine, though.
_SILENT_SECONDS, _ABSENT_SECONDS = 10, 600
# A launcher ends every rank when one exits, so the rank that knows the cause gets a head start.
_HEAD_START_SECONDS = 2
_RESUME = "Finished rows are stored. Rerun to resume, on any number of processes."

_runs = itertools.count()


class _Terminated(KeyboardInterrupt):
    """The launcher's signal, which no handler of a model's errors may swallow."""


class RankGroup:
    """This process among the others. Rank 0 leads: it gives orders, and the others report.

    Attributes:
        on_failure: Called from another thread, over and over, once the run has to end.
        on_progress: Called from there with the number of rows of the current order, on all ranks.
    """

    def __init__(self, store: Any, folder: Path, lock: str) -> None:
        self.rank, self.size = launch.rank(), launch.world_size()
        self.on_failure: Callable[[], None] = lambda: None
        self.on_progress: Callable[[int], object] | None = None
        self._store, self._folder = store, folder
        self._state: Document = {"lock": lock, "beat": 0, "order": 0, "rows": 0, "report": None}
        self._others = list(range(1, self.size)) if self.rank == 0 else [0]
        self._states: dict[int, tuple[Document, float]] = dict.fromkeys(
            self._others, ({}, time.monotonic())
        )
        self._failure: str | None = None
        self._gatherings = itertools.count()
        self._publishing, self._closed = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def give(self, orders: Sequence[Document | None]) -> None:
        """Send each of the other ranks its next order."""
        number = self._state["order"] + 1
        with self._reaching_store():
            for rank, order in zip(self._others, orders, strict=True):
                self._store.set(f"order/{number}/{rank}", json.dumps(order))
        self._publish(order=number, rows=0)

    def orders(self) -> Iterator[Document]:
        """Yield this rank's orders, each of which it must report on, until it is dismissed."""
        for number in itertools.count(1):
            key = f"order/{number}/{self.rank}"
            with self._reaching_store():
                self._wait(lambda key=key: self._store.check([key]))  # type: ignore[misc]
                order = json.loads(self._store.get(key))
            if order is None:
                return
            self._publish(order=number, rows=0, report=None)
            yield order

    def all_gather(self, document: Document) -> list[Document]:
        """Publish a document, and return every rank's once all have published theirs."""
        number = next(self._gatherings)
        keys = [f"gathered/{number}/{rank}" for rank in range(self.size)]
        with self._reaching_store():
            self._store.set(keys[self.rank], json.dumps(document))
            self._wait(lambda: self._store.check(keys))
            return [json.loads(self._store.get(key)) for key in keys]

    def count_row(self) -> None:
        """Count a finished row, for rank 0's progress bar."""
        self._state["rows"] += 1

    def report(self, report: Document) -> None:
        """Tell rank 0 that the order is done."""
        self._publish(report=report)

    def reports(self) -> list[Document]:
        """Wait for the other ranks to finish their orders, for as long as they live."""
        self._wait(lambda: sum(s["report"] is not None for s in self._current()) == self.size - 1)
        return [state["report"] for state in self._current()]

    def dismiss(self) -> None:
        """Let the other ranks go, and wait until they have."""

        def all_left() -> bool:
            return all(state.get("left") for state, _ in self._states.values())

        if self.rank == 0 and not all_left():
            self.give([None] * len(self._others))
            self._wait(all_left)

    def check(self) -> None:
        """Raise the ``RunError`` that another rank's end has caused, if one has."""
        if self._failure:
            raise RunError(f"{self._failure} {_RESUME}")

    def leave(self, error: str | None) -> None:
        """Stop the heartbeat and publish this rank's exit status."""
        self._closed.set()
        self._watcher.join(_SILENT_SECONDS)
        with suppress(RunError):
            self._publish(left=True, error=self._failure or error)
        if self._failure and self.rank:
            time.sleep(_HEAD_START_SECONDS)

    def _current(self) -> list[Document]:
        states = (state for state, _ in self._states.values())
        return [state for state in states if state.get("order") == self._state["order"]]

    def _wait(self, is_done: Callable[[], bool]) -> None:
        while self.check() or not is_done():  # type: ignore[func-returns-value]
            time.sleep(_POLL_SECONDS)

    def _publish(self, **changes: Any) -> None:
        with self._publishing, self._reaching_store():
            self._state.update(changes, beat=self._state["beat"] + 1)
            self._store.set(f"state/{self.rank}", json.dumps(self._state))

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self._publish()
                self._failure = self._failure or next(
                    filter(None, map(self._failure_of, self._others)), None
                )
            except RuntimeError:
                self._failure = self._failure or "Rank 0, or its launcher, is gone."
            if self._failure:
                self.on_failure()
            elif show := self.on_progress:
                show(sum(state["rows"] for state in (self._state, *self._current())))

    def _failure_of(self, rank: int) -> str | None:
        """Read a rank's entry, and say what has become of it if that ends the run."""
        (state, since), key = self._states[rank], f"state/{rank}"
        latest = json.loads(self._store.get(key)) if self._store.check([key]) else {}
        if latest.get("error"):
            return str(latest["error"])
        if latest != state or state.get("left"):
            self._states[rank] = latest, time.monotonic()
            return None
        silence = time.monotonic() - since
        if silence > _ABSENT_SECONDS:
            return f"Rank {rank} has not been heard from for {silence / 60:.0f} minutes."
        if state and silence > _SILENT_SECONDS and not files.is_held(self._folder / state["lock"]):
            return f"Rank {rank} has died. See its machine's log for the cause."
        return None

    @contextmanager
    def _reaching_store(self) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except RuntimeError:
            self.check()
            raise RunError(f"Rank 0, or its launcher, is gone. {_RESUME}") from None


def require_own_devices(device_map: str | None) -> None:
    """Refuse a device map under which the ranks of one machine would take the same GPUs."""
    own_devices = (f"cuda:{launch.local_rank()}", f"xpu:{launch.local_rank()}", "cuda", "xpu")
    if device_map in (None, "cpu", *own_devices) or launch.local_world_size() == 1:
        return
    raise InputError(
        f"With --device-map {device_map}, the {launch.local_world_size()} processes on this "
        "machine would all take the same devices. Leave it out to give each its own GPU. To "
        "spread one model over several GPUs, start one process per machine. If each process sees "
        "only its own GPUs, set LOCAL_WORLD_SIZE=1."
    )


@contextmanager
def joined(out: Path) -> Iterator[RankGroup]:
    """Join the other ranks for a run, and tell them this rank's exit status at its end."""
    folder, lock = out / layout.RANK_LOCKS, uuid.uuid4().hex
    with _held(folder / lock), _termination():
        group, error = RankGroup(_store(), folder, lock), None
        try:
            yield group
            group.dismiss()
        except _Terminated:
            error = f"Rank {group.rank} was stopped by its launcher, as when another rank dies."
            group.check()
            raise RunError(f"{error} {_RESUME}") from None
        except BaseException as cause:
            error = f"Rank {group.rank} ended the run: {describe(cause)}"
            raise
        finally:
            group.leave(error)


def _store() -> Any:
    from torch import distributed

    try:
        store, _, _ = next(
            distributed.rendezvous("env://", timeout=timedelta(seconds=_ABSENT_SECONDS))
        )
    except ValueError as error:
        raise InputError(
            f"WORLD_SIZE is {launch.world_size()}, but no launcher seems to have set it: "
            f"{describe(error)}. Start the run with torchrun or accelerate launch, or unset it."
        ) from None
    except RuntimeError as error:
        raise RunError(f"The ranks could not meet: {describe(error)}") from None
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return distributed.PrefixStore(f"vocaleval/{attempt}/{next(_runs)}", store)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    try:
        with files.exclusive(folder):
            yield
    finally:
        with suppress(OSError):
            (folder / files.LOCK).unlink(missing_ok=True)
            folder.rmdir()


@contextmanager
def _termination() -> Iterator[None]:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
