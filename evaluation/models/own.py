"""The user's own function, or their own ``Model``, as a back end."""

import functools
import inspect
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from types import CodeType
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vocaleval._errors import InputError, RunError, describe, whole_number
from vocaleval._util.imports import imported
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.protocol import Model
from vocaleval.loaders.audio import Clip
from vocaleval.metrics.reasoning import separate_reasoning

_REPLY = TypeAdapter(Reply)


class OwnBackend(Backend):
    """Calls a ``Model`` with each batch, or a function with each request.

    Attributes:
        settings: What else decides the replies, for the fingerprint.
    """

    is_opaque = True

    def __init__(self, own: Any, *, concurrency: int | None = None) -> None:
        self._own, self._is_function = own, not isinstance(own, Model)
        self.concurrency = concurrency or 1
        self.settings: Sequence[str] = ()
        named = own if hasattr(own, "__qualname__") else type(own)
        if self._is_function:
            self.name = f"python:{named.__module__}:{named.__qualname__}"
        elif isinstance(own, type):
            raise InputError(f"{own.__name__} is a class. Give an instance of it as the model.")
        else:
            self.name = f"python:{named.__module__}:<{named.__qualname__} object>"
            self._stated = _stated_fingerprint(own)

    def fingerprint(self) -> dict[str, Any]:
        """Hash what the model says of itself, and its source. The rest shows only in replies."""
        if self._is_function:
            content = f"function {digest(self.settings)[:12]}" if self.settings else "function"
            return {"content": content, "clues": {"source": digest(_source(self._own))[:12]}}
        content = f"model {digest([*self.settings, self._stated])[:12]}"
        return {"content": content, "clues": {"source": digest(_source(self._own.generate))[:12]}}

    def start(self, example: Request, own: Iterable[Request] = ()) -> dict[str, Any]:
        """Settle the batch size. A function takes one request at a time."""
        if not self._is_function:
            stated = whole_number("batch_size", getattr(self._own, "batch_size", None))
            self.batch_size = self.requested_batch_size or stated or 1
        return {}

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Call the user's code, and check what it returns."""
        return self.metered(requests, lambda: self._replies(requests))

    def _replies(self, requests: Sequence[Request]) -> list[Reply]:
        # A list could be sorted in place, and the replies would then go to the wrong items.
        copies = tuple(map(_with_copied_audio, requests))
        try:
            if self._is_function:
                return [self._checked(self._own(request)) for request in copies]
            replies = self._own.generate(copies)
        except SystemExit as exit:
            raise RunError(
                f"{self.name} called sys.exit ({describe(exit)}), which stops the run. Make it "
                "return a reply, or raise an exception to fail one request, and rerun."
            ) from None
        is_list = isinstance(replies, list | tuple)
        if not is_list or len(replies) != len(requests):
            found = f"a list of {len(replies)}" if is_list else type(replies).__name__
            raise RunError(
                f"{self.name} returned {found} for a batch of {len(requests)}. Make "
                "generate() return a list with one reply for each request, and rerun."
            )
        return list(map(self._checked, replies))

    def _checked(self, reply: object) -> Reply:
        if isinstance(reply, str):
            # Text cannot say that it ran out of tokens, but reasoning that never ends does.
            is_cut = separate_reasoning(reply).is_unfinished
            return Reply(str(reply), "length" if is_cut else "stop")
        if not isinstance(reply, Reply):
            kind = type(reply).__name__
            raise TypeError(f"{self.name} returned {kind}. Return a string or a vocaleval.Reply.")
        try:
            # Likelihoods were not asked for, and would sign the answer as chosen by them.
            return _REPLY.validate_python(asdict(reply) | {"choice_scores": None})
        except ValidationError as error:
            fault = error.errors()[0]
            raise TypeError(f"Reply.{fault['loc'][0]} is wrong: {fault['msg']}.") from None


def is_own_model(candidate: object) -> bool:
    """Tell whether something is a ``Model``, or a function that may stand for one."""
    return isinstance(candidate, Model) or callable(candidate)


def imported_model(path: str, *, concurrency: int | None = None) -> OwnBackend:
    """Import ``module:name``, looking in the working directory first."""
    own = imported(path)
    if not is_own_model(own):
        raise InputError(
            f"{path.replace(':', '.')} is not a function. Name one that takes a request, or a "
            "vocaleval.Model."
        )
    return OwnBackend(own, concurrency=concurrency)


def _stated_fingerprint(model: Model) -> str:
    try:
        return json.dumps(model.fingerprint(), sort_keys=True)
    except Exception as error:
        raise InputError(
            f"The fingerprint of {type(model).__name__} cannot be taken: {describe(error)}. Make "
            "fingerprint() return JSON values, such as a dict of text and numbers."
        ) from error


def _with_copied_audio(request: Request) -> Request:
    """The user's code may scale its samples in place, and a retry must hear them unchanged."""
    parts = tuple(
        Clip(part.samples.copy(), part.sample_rate) if isinstance(part, Clip) else part
        for part in request.parts
    )
    return replace(request, parts=parts)


def _source(target: Any) -> str:
    """Return the source of a function, or of the one behind a partial or a callable object."""
    target = inspect.unwrap(target)
    if isinstance(target, functools.partial):
        return _source(target.func)
    code = getattr(target, "__code__", None) or getattr(target.__call__, "__code__", None)
    if code is None:
        return type(target).__qualname__
    # A lambda's "source" is the whole statement around it, with arguments such as limit=.
    if code.co_name != "<lambda>":
        with suppress(OSError):
            return inspect.getsource(code)
    return _compiled(code)


def _compiled(value: object) -> str:
    """Describe code or one of its constants, in the same way in every process."""
    if isinstance(value, CodeType):
        return repr((value.co_code, value.co_names, list(map(_compiled, value.co_consts))))
    return repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
