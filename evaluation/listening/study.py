"""A running study: what each listener is shown next, and which answers are taken."""

import hashlib
import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from vocaleval.evaluation.analysis.scored import ScoredRun
from vocaleval.evaluation.listening.design import LEVEL, trials_for
from vocaleval.evaluation.listening.folder import PROLIFIC_PARAMETERS, StudyFolder
from vocaleval.evaluation.listening.listeners import ACCEPTED, UNFINISHED, Listener, Listeners
from vocaleval.evaluation.listening.trials import Page, page_of
from vocaleval.evaluation.runs.plan import Plan
from vocaleval.evaluation.storage import layout

_log = logging.getLogger("vocaleval")

_FAILED_LEVEL = "That was not the number of beeps. Find a quiet place or use headphones, and retry."


class NotPlayedError(Exception):
    """An answer came sooner than its clips can be played."""


class Study:
    """Answers each browser's requests. Many threads may call it at once."""

    def __init__(self, plan: Plan, folder: StudyFolder) -> None:
        self.folder, self._plan = folder, plan
        self._items = {item.id: item for item in plan.items}
        self._lists: list[list[str]] = folder.settings["lists"]
        self._listeners = Listeners(folder.path / layout.TRIALS)
        self._lock, self._scoring = threading.Lock(), threading.Lock()

    def respond(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Take any ``join`` or ``answer`` in a request, and return what the listener sees next.

        A request that is sent twice counts once.

        Raises:
            ValueError: The request is not one that our page sends.
            NotPlayedError: It should be sent again later.
        """
        if not (isinstance(given := request.get("key"), str) and given):
            raise ValueError("The request has no key.")
        key, notice = hashlib.sha256(given.encode()).hexdigest()[:32], None
        if isinstance(parameters := request.get("join"), dict):
            self._join(key, {n: str(parameters[n]) for n in PROLIFIC_PARAMETERS if n in parameters})
        if (own := self._listeners.by_key.get(key)) is None:
            return self._welcome()
        if "answer" in request:
            notice = self._answer(key, request.get("trial"), request["answer"])
        if (at := len(own.replies)) == len(own.trials):
            return {"stage": "done", "code": self.folder.settings["code"]}
        about = {"stage": own.trials[at].kind, "trial": at, "trials": len(own.trials)}
        return about | {"notice": notice} | self._page(own, at).document()

    @property
    def progress(self) -> str:
        """Say how many listeners the study has, and how many it still needs."""
        everyone = list(self._listeners.by_key.values())
        filled = {own.place for own in everyone if own.status == ACCEPTED}
        counts, lacking = Counter(own.status for own in everyone), len(self._lists) - len(filled)
        accepted = counts.pop(ACCEPTED, 0)
        others = "".join(f", {count:,} {status}" for status, count in counts.items())
        end = "" if lacking else " The study is complete."
        return f"Listeners: {accepted:,} of {accepted + lacking:,} accepted{others}.{end}"

    def score(self) -> ScoredRun | None:
        """Bring the run's files up to date, and return the run if it has an accepted listener."""
        with self._scoring:
            return self.folder.score(list(self._listeners.by_key.values()))

    def _welcome(self) -> dict[str, Any]:
        if self._free_place() is None:
            return {"stage": "full"}
        items = max(self._lists, key=len)
        seconds = sum(self.folder.rows[name].supplied_seconds or 0 for name in items)
        return {
            "stage": "welcome",
            "instructions": self.folder.settings.get("instructions", ""),
            "questions": len(items),
            "minutes": max(1, round(seconds / 60)),
        }

    def _free_place(self) -> int | None:
        """Return a list that nobody holds, and of those, one that the fewest have had."""
        everyone = list(self._listeners.by_key.values())
        held = {own.place for own in everyone if own.holds_place}
        tries = Counter(own.place for own in everyone)
        free = (place for place in range(len(self._lists)) if place not in held)
        return min(free, key=tries.__getitem__, default=None)

    def _join(self, key: str, prolific: dict[str, str]) -> None:
        with self._lock:
            if key in self._listeners.by_key or (place := self._free_place()) is None:
                return
            own = [self._items[name] for name in self._lists[place]]
            trials = trials_for(self._plan.task.sampling, own, self._plan.items, random.Random())
            self._listeners.join(key, place, trials, prolific)

    def _answer(self, key: str, at: Any, answer: Any) -> str | None:
        """Store the answer to a listener's current trial. Return why it must be retried, if so."""
        own = self._listeners.by_key[key]
        if type(at) is not int or at != len(own.replies) or at == len(own.trials):
            return None
        page, trial = self._page(own, at), own.trials[at]
        reply = page.reply(answer)
        if time.time() - own.times[at] < page.seconds:
            raise NotPlayedError
        if trial.kind == LEVEL and reply != str(trial.beeps):
            return _FAILED_LEVEL
        with self._lock:
            if at != len(own.replies):
                return None
            self._listeners.answer(key, reply)
        if own.status != UNFINISHED:
            self.score()
            _log.info("%s is %s. %s", own.name, own.status, self.progress)
        return None

    def _page(self, own: Listener, at: int) -> Page:
        trial = own.trials[at]
        return page_of(self._plan, trial, self._items[trial.item] if trial.item else None)
