"""How much a command may still spend."""

import threading
from collections.abc import Mapping

from vocaleval._errors import RunError
from vocaleval._keywords import option
from vocaleval.evaluation.core.prices import Price, dollars, format_cost


class BudgetSpentError(RunError):
    """``--max-cost`` has stopped the work, which not even ``--partial`` scores."""


class Budget:
    """What one command has spent, in all of its threads and tasks.

    Attributes:
        limit: The most that it may spend, if there is a limit.
        ranks: The number of processes, each of which may spend an equal share.
    """

    def __init__(self, limit: float | None = None) -> None:
        self.limit, self.ranks = limit, 1
        self._spent, self._is_known, self._lock = 0.0, True, threading.Lock()

    def charge(self, price: Price, usage: Mapping[str, int], seconds: float) -> None:
        """Add a reply. If its audio tokens are not counted, all input has the higher rate."""
        if self.limit is None:
            return
        all_audio = {
            **usage,
            "audio_tokens": usage.get("audio_tokens") or usage.get("input_tokens", 0),
        }
        all_text = {**usage, "audio_tokens": usage.get("audio_tokens") or 1}
        bounds = [dollars(price, counts, seconds) for counts in (all_audio, all_text)]
        with self._lock:
            self._is_known &= all(bounds)
            self._spent += max(sum((bound or {}).values()) for bound in bounds)

    def check(self) -> None:
        """Raise ``BudgetSpentError`` unless another request may be sent."""
        if self.limit is None:
            return
        if not self._is_known:
            raise BudgetSpentError(
                f"Stopped, because {option('max_cost')} cannot be kept: a reply lacks the token "
                "counts or the rate that its cost needs. Leave out the limit, and rerun to resume."
            )
        if self._spent * self.ranks >= self.limit:
            who = "this command" if self.ranks == 1 else f"one of {self.ranks} processes"
            raise BudgetSpentError(
                f"Stopped at {option('max_cost', self.limit)}, after {who} spent "
                f"{format_cost(self._spent)}, apart from any requests in flight. The work is "
                "unfinished, and has no score. Rerun to resume, which may spend as much again."
            )
