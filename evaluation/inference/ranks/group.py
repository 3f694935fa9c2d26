"""The processes that share some work, and how they stop together.

Every rank runs the same code, and so makes the same gathers in the same order. A rank that fails
sends its error in place of its next value.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from vocaleval._errors import InputError, RunError, describe
from vocaleval._keywords import option
from vocaleval._util.progress import progress_bar

_log = logging.getLogger("vocaleval")

T = TypeVar("T")


class RankLostError(RunError):
    """Another process has died, so that nothing more can be exchanged."""


@dataclass(frozen=True)
class _Failure:
    message: str
    is_input_error: bool


class Ranks:
    """This process among those that share the work. By default, it is alone.

    Args:
        rank: Its number. Rank 0 holds the folder, and scores.
        size: The number of processes.
        all_gather: Takes this rank's value, and returns every rank's in order.
    """

    def __init__(
        self,
        rank: int = 0,
        size: int = 1,
        all_gather: Callable[[Any], list[Any]] = lambda value: [value],
    ) -> None:
        self.rank, self.size, self._all_gather = rank, size, all_gather
        self._is_failure_known = False

    def gather(self, value: T) -> list[T]:
        """Wait for every rank, and return their values. If one has failed, raise its error."""
        values = self._all_gather(value)
        for failure in values:
            if isinstance(failure, _Failure):
                self._is_failure_known = True
                raise (InputError if failure.is_input_error else RunError)(failure.message)
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """Call a function on rank 0 alone, and return its result on every rank."""
        results: list[Any] = self.gather(None if self.rank else work())
        first: T = results[0]
        return first

    def require_visible(self, path: Path) -> None:
        """Refuse a folder in which this rank does not see a file that rank 0 wrote."""
        if not path.is_file():
            raise InputError(
                f"Rank {self.rank} does not see what rank 0 wrote in {path.parent}. Put "
                f"{option('out')} on a file system that all the machines share."
            )

    @contextmanager
    def working(
        self, label: str, shard: int, done: int, unit: str = "clip", *, quiet: bool = False
    ) -> Iterator[Callable[[], object]]:
        """Show rank 0's progress through its shard, and yield what to call after each item.

        Args:
            label: What the work is called.
            shard: The number of items that this rank is about to work on.
            done: The number of items that earlier launches have finished.
            unit: What an item is called.
            quiet: Show nothing.
        """
        if self.size > 1:
            label, done = f"{label}, rank 0 of {self.size}", 0
        with progress_bar(label, done + shard, done, unit, quiet=quiet or self.rank > 0) as bar:
            try:
                yield bar.update
            except Exception as error:
                if self.size > 1:  # It is raised only once they have finished, which may be hours.
                    _log.warning(
                        "Rank %d has stopped, and waits for the others to finish their shards: %s",
                        *(self.rank, describe(error)),
                    )
                raise

    @contextmanager
    def together(self) -> Iterator["Ranks"]:
        """End a block on all ranks at once. If any rank raises an error in it, all do."""
        try:
            yield self
            self.gather(None)
        except RankLostError:
            raise
        except Exception as error:
            if not self._is_failure_known:
                message = f"Rank {self.rank} ended the run: {describe(error)}"
                with suppress(RankLostError):
                    self._all_gather(_Failure(message, isinstance(error, InputError)))
            self._part()
            raise
        self._part()

    def _part(self) -> None:
        """Gather once more, since a rank that exits can cut off what another is still receiving."""
        with suppress(RankLostError):
            self._all_gather(None)
