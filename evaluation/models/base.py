"""What the runner needs of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from vocaleval.evaluation.messages import Reply, Request


class Model(ABC):
    """Turns requests into replies. It knows no benchmark.

    Creating one is cheap. Weights are loaded by ``start``, which a finished run never calls.

    Attributes:
        name: What the user called it.
        batch_size: The most requests that ``answer`` should get. The runner may lower it.
    """

    name: str
    batch_size: int = 1

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return the ``content`` that a resumed run must share, with any precision and revision."""

    def start(self, example: Request) -> dict[str, Any]:
        """Get ready for requests like this one, and return settings worth recording.

        Raises:
            InputError: The model cannot do the job at all.
        """
        return {}

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Return one reply per request.

        The runner narrows an exception down to the request that caused it, and fails that
        alone. ``MemoryError`` also lowers the batch size, and ``RunError`` ends the run.
        """
