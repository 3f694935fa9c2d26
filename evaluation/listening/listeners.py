"""``trials.jsonl``: who joined a study and what they answered, stored as it happens."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.listening.design import CATCH, MOST_CATCH_FAILURES, TEST, Trial

ACCEPTED, INATTENTIVE, UNFINISHED = "accepted", "inattentive", "unfinished"
_IDLE_SECONDS = 30 * 60


@dataclass
class Listener:
    """One listener's test.

    Attributes:
        name: What results call them.
        place: Which of the study's lists they have.
        trials: Their trials.
        prolific: The parameters that Prolific sent them with.
        times: When they joined, and when they gave each answer.
        replies: Their answers so far.
    """

    name: str
    place: int
    trials: list[Trial]
    prolific: dict[str, str]
    times: list[float]
    replies: list[str] = field(default_factory=list)

    @property
    def catch_failures(self) -> int:
        """How many catch trials they have failed."""
        pairs = zip(self.trials, self.replies, strict=False)
        return sum(trial.kind == CATCH and reply != str(trial.beeps) for trial, reply in pairs)

    @property
    def status(self) -> str:
        """Only the answers of an accepted listener are scored."""
        if len(self.replies) < len(self.trials):
            return UNFINISHED
        return ACCEPTED if self.catch_failures <= MOST_CATCH_FAILURES else INATTENTIVE

    @property
    def holds_place(self) -> bool:
        """False once their list can go to someone else. They may still come back and finish."""
        is_active = self.status == UNFINISHED and time.time() - self.times[-1] < _IDLE_SECONDS
        return is_active or self.status == ACCEPTED

    @property
    def answers(self) -> dict[str, str]:
        """Their answers in the test itself, by item."""
        pairs = zip(self.trials, self.replies, strict=False)
        return {str(trial.item): reply for trial, reply in pairs if trial.kind == TEST}


class Listeners:
    """A study's listeners. Each change is on the disk before it takes effect.

    Attributes:
        by_key: Each listener, by the hash of the key that their browser sends.
    """

    def __init__(self, path: Path) -> None:
        self._path, self.by_key = path, dict[str, Listener]()
        stored = path.read_bytes() if path.exists() else b""
        self._size = stored.rfind(b"\n") + 1  # A crash may have left half a line.
        for number, line in enumerate(stored[: self._size].splitlines(), 1):
            try:
                self._apply(json.loads(line))
            except (KeyError, TypeError, ValueError):
                raise InputError(f"{path}, line {number} is damaged. Restore the file.") from None

    def join(self, key: str, place: int, trials: list[Trial], prolific: dict[str, str]) -> None:
        """Add a listener."""
        name = f"listener-{len(self.by_key) + 1}"
        self._store(key=key, listener=name, place=place, trials=trials, prolific=prolific)

    def answer(self, key: str, reply: str) -> None:
        """Add a listener's next answer."""
        own = self.by_key[key]
        self._store(key=key, listener=own.name, trial=len(own.replies), reply=reply)

    def _store(self, **event: Any) -> None:
        event["time"] = round(time.time(), 3)
        line = json.dumps(event).encode() + b"\n"
        with self._path.open("ab") as file:
            file.truncate(self._size)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._size += len(line)
        self._apply(event)

    def _apply(self, event: dict[str, Any]) -> None:
        if "trials" in event:
            trials = [Trial(*trial) for trial in event["trials"]]
            self.by_key[event["key"]] = Listener(
                event["listener"], event["place"], trials, event["prolific"], [event["time"]]
            )
            return
        own = self.by_key[event["key"]]
        if event["trial"] != len(own.replies):
            raise ValueError("A line is missing or repeated.")
        own.times.append(event["time"])
        own.replies.append(event["reply"])
