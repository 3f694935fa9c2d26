"""Reference points that need no model."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Backend

#: Raise this when a baseline's answers change, so that its old runs are not extended.
_VERSION = 1
#: What each baseline is, for a reader who meets its name among those of models.
MEANINGS = {
    "baseline:acoustic": "a program that measures the signal, and no language model",
    "baseline:majority": "a rule that hears nothing, and always gives the most frequent answer",
    "baseline:random": "a rule that hears nothing, and answers at random",
}


class Baseline(Backend):
    """A fixed rule from a request to a reply."""

    reads_text = False

    def fingerprint(self) -> dict[str, Any]:
        """Name the rule and its version."""
        return {"content": f"{self.name} version {_VERSION}"}

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Apply the rule to each request."""
        return [Reply(self._rule(request)) for request in requests]

    @abstractmethod
    def _rule(self, request: Request) -> str: ...


class MajorityBaseline(Baseline):
    """Always gives the task's most frequent answer."""

    name = "baseline:majority"
    is_timed = False

    def _rule(self, request: Request) -> str:
        return request.answers.guesses[0]


class RandomBaseline(Baseline):
    """Gives a well-formed answer, drawn with the request's seed."""

    name = "baseline:random"
    is_timed = False

    def _rule(self, request: Request) -> str:
        guesses = request.answers.guesses
        return guesses[request.random_seed() % len(guesses)]
