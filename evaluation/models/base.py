"""What a session needs of a model. It is private: users write a ``protocol.Model``."""

import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.batching import RunningBatch
from vocaleval.evaluation.core.layers import LayerReader
from vocaleval.evaluation.core.prices import MODEL, Price
from vocaleval.evaluation.core.requests import Reply, Request, Response
from vocaleval.evaluation.core.spending import Budget
from vocaleval.evaluation.core.steps import Training

#: The shortcuts that a model may have to do without, as keys of ``Backend.fallbacks``.
FAST_PATH, BATCHING = "fast path", "batching"


class Backend(ABC):
    """Turns requests into replies. A model knows no task.

    Creating a model is cheap. Weights and keys are needed only by ``start``, which a finished
    run and a dry run never call.

    Attributes:
        name: The spec that the user gave.
        options: The options that ``run.json`` records.
        controls: The user's ``chat_template_args``, ``model_args`` and ``generation_args``.
        label: What the user calls the model in results, if not by its spec.
        requested_batch_size: The user's ``--batch-size``.
        batch_size: The most requests that ``generate`` should get. The session may lower it.
        batch_tokens: The most tokens in a batch, with each request padded to the longest.
        concurrency: How many calls of ``generate`` may be in flight.
        max_new_tokens: The token budget of the model's own published settings, if it has any.
        is_hosted: True if replies come from a server, which may charge for them.
        is_opaque: True if nothing identifies the model itself, as with a function or a user's
            own server. Its stored replies are checked before they are used.
        accept_changes: The user vouches that an opaque or hosted model has not changed.
        served_model: What its server calls the model. All of a run's replies must agree on it.
        scores_choices: True if the model can give each choice's log-likelihood.
        is_deterministic: True if greedy decoding always gives a request the same tokens.
        sees_chat_template: True if the model notices a chat template that starts its reasoning.
        reads_text: True if the model reads the prompt, so that it can be a judge.
        has_layers: True if ``layer_reader`` works, so that the model can be probed.
        is_judge: True if the model is given text alone.
        audio_recurs: True if the run will play some recording more than once.
        is_timed: False if the speed of its replies says nothing, as with a guess.
        price: Its rates, of which there may be none. It is None if nobody charges for replies.
        out: Where the run is stored, if anywhere. A cascade keeps its transcripts there.
        training: Its training run and step, if it is a checkpoint.
    """

    name: str
    options: Mapping[str, Any] = {}
    controls: Mapping[str, Mapping[str, Any]] = {}
    label: str | None = None
    requested_batch_size: int | None = None
    batch_size: int = 1
    batch_tokens: int | None = None
    concurrency: int = 1
    max_new_tokens: int | None = None
    is_hosted = False
    is_opaque = False
    accept_changes = False
    served_model: str | None = None
    scores_choices = False
    is_deterministic = False
    sees_chat_template = False
    reads_text = True
    has_layers = False
    is_judge = False
    audio_recurs = False
    is_timed = True
    price: Price | None = None
    out: Path | None = None
    training: Training | None = None

    @property
    def parts(self) -> Mapping[str, "Backend"]:
        """The models that do the work, each at its own price."""
        return {MODEL: self}

    @cached_property
    def budget(self) -> Budget:
        """What the command has spent. ``pricing.apply_prices`` shares one among all the parts."""
        return Budget()

    def listed_price(self) -> Price | None:
        """Look up what the provider charges."""
        return None

    def metered(
        self, requests: Sequence[Request], call: Callable[[], Sequence[Reply]]
    ) -> list[Reply]:
        """Make one attempt, and charge it to the budget. Time it, unless the model batches."""
        started = time.perf_counter()
        replies = call()
        seconds = round(time.perf_counter() - started, 6) if self.batch_size == 1 else None
        for request, reply in zip(requests, replies, strict=True):
            if self.price and (reply.usage or reply.finish_reason != "blocked"):
                audio_seconds = sum(clip.duration_seconds for clip in request.audio)
                self.budget.charge(self.price, reply.usage, audio_seconds)
        return [replace(reply, latency_seconds=seconds) for reply in replies]

    @cached_property
    def fallbacks(self) -> dict[str, str]:
        """The shortcuts that the model does without, and why. ``start`` obeys and adds to these."""
        return {}

    @cached_property
    def stopping(self) -> threading.Event:
        """Set when the run is ending, so that a call which is waiting to try again gives up."""
        return threading.Event()

    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """Return the model's fingerprint, which is available before its weights load.

        It has the ``content``, any ``precision`` and any ``revision``. What merely suggests that
        the model is the same goes under ``clues``: a function's ``source``, a server's ``address``.
        """

    @cached_property
    def identity(self) -> dict[str, str]:
        """What a stored reply must share with this model. It may take a hash of the weights."""
        found = self.known_fingerprint
        settings = {"model": found["content"], "precision": found.get("precision")}
        settings |= {
            name: json.dumps(value, sort_keys=True) for name, value in self.controls.items()
        }
        return {name: value for name, value in settings.items() if value} | dict(
            found.get("clues", {})
        )

    @cached_property
    def known_fingerprint(self) -> dict[str, Any]:
        """The fingerprint, taken once."""
        return self.fingerprint()

    @property
    def is_vouched_for(self) -> bool:
        """True if ``--accept-changes`` stands in for a check. Weights that are hashed need none."""
        return self.accept_changes and (self.is_opaque or self.is_hosted)

    def require_served_as(self, name: str | None) -> None:
        """Refuse a reply, stored or new, from another model than the server has answered with."""
        self.served_model = self.served_model or name
        if name not in (None, self.served_model) and not self.accept_changes:
            raise InputError(
                f"The server of {self.name} answered as {self.served_model!r}, and now answers as "
                f"{name!r}. One score cannot mix two models. Serve the first one again, or choose "
                f"another {option('out')}. If they are the same model, pass "
                f"{option('accept_changes', True)}."
            )

    def caveats(self, example: Request) -> list[str]:
        """Return what readers should know about the model's replies to such requests.

        Raises:
            InputError: The model cannot answer such requests at all.
        """
        return []

    def check_credentials(self) -> None:  # noqa: B027
        """Read any key now, so that a missing one does not show only after a long run."""

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Load what is needed for requests like this one, and return settings worth recording.

        Those include the ``precision`` that the loaded weights really compute in, if it is known.
        ``own`` yields the run's first requests, and loads each only if it is asked for.

        Raises:
            InputError: The model cannot answer such requests at all.
        """
        return {}

    def report(self) -> dict[str, Any]:
        """Return statistics worth recording about the requests since ``start``."""
        return {}

    def found_cut(self, rows: Sequence[Response]) -> list[Response]:
        """Return, corrected, the rows whose audio only the other replies show to have been cut."""
        return []

    def prepare(self, request: Request) -> Any:
        """Preprocess a request in another thread. The result becomes ``request.prepared``."""
        return None

    def size(self, request: Request) -> int:
        """Count a prepared request's tokens, by which the session forms batches."""
        return 0

    def running_batch(self) -> RunningBatch | None:
        """Return an empty batch that is refilled as its replies finish, if the model has such."""
        return None

    def layer_reader(self, example: Request) -> LayerReader:
        """Load the model, and find its layers with requests like this one.

        Raises:
            ValueError: Its layers, or their real frames, cannot be found.
        """
        raise ValueError("it has no layers")

    def reuse(self, kept: dict[str, Any]) -> None:
        """Take what earlier models left in ``kept``, or else free it. An adapter keeps its base."""
        kept.clear()

    def release(self) -> None:  # noqa: B027
        """Free the memory that ``start`` took, so that a judge can have it."""

    @abstractmethod
    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Return one reply per request.

        The session narrows an exception down to the request that caused it, and fails that
        alone. ``MemoryError`` also lowers the batch size, and ``RunError`` ends the run.
        """
