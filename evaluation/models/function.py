"""The user's own function as a model."""

import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import CodeType
from typing import Any

from vocaleval._errors import InputError, RunError, describe
from vocaleval.evaluation.core.hashing import digest
from vocaleval.evaluation.core.requests import Reply, Request
from vocaleval.evaluation.models.base import Model
from vocaleval.loaders.audio import Clip
from vocaleval.metrics.reasoning import separate_reasoning


class FunctionModel(Model):
    """Calls a function with one request at a time, and takes its string as the reply.

    Attributes:
        settings: What else decides the function's replies, for the fingerprint.
    """

    is_opaque = True

    def __init__(
        self, function: Callable[[Request], object], *, concurrency: int | None = None
    ) -> None:
        self._function, self.concurrency = function, concurrency or 1
        named = function if hasattr(function, "__qualname__") else type(function)
        self.name = f"python:{named.__module__}:{named.__qualname__}"
        self.settings: Sequence[str] = ()

    def fingerprint(self) -> dict[str, Any]:
        """Hash the function's own source. What it calls or loads shows only in its replies."""
        content = f"function {digest(self.settings)[:12]}" if self.settings else "function"
        return {"content": content, "clues": {"source": digest(_source(self._function))[:12]}}

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Call the function on each request."""
        return [self._call(request) for request in requests]

    def _call(self, request: Request) -> Reply:
        # The function may scale its samples in place, and a retry must hear them unchanged.
        parts = tuple(
            Clip(part.samples.copy(), part.sample_rate) if isinstance(part, Clip) else part
            for part in request.parts
        )
        try:
            text = self._function(replace(request, parts=parts))
        except SystemExit as exit:
            raise RunError(
                f"{self.name} called sys.exit ({describe(exit)}), which stops the run. Make it "
                "return a reply, or raise an exception to fail one request, and rerun."
            ) from None
        if not isinstance(text, str):
            raise TypeError(f"{self.name} returned {type(text).__name__}. Return a string.")
        # A function cannot say that it ran out of tokens, but reasoning that never ends does.
        return Reply(str(text), "length" if separate_reasoning(text).is_unfinished else "stop")


def imported_function(path: str, *, concurrency: int | None = None) -> FunctionModel:
    """Import ``module:function``, looking in the working directory first."""
    module_name, _, name = path.rpartition(":")
    if not module_name or not name or module_name.endswith(".py") or "/" in module_name:
        raise InputError(
            f"Cannot read 'python:{path}'. Write python:module:function, as in "
            "python:my_model:answer for a file my_model.py in the working directory."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        function = functools.reduce(getattr, name.split("."), importlib.import_module(module_name))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {name!r} from {module_name!r}: {describe(error)}. Check that "
            f"`from {module_name} import {name}` works in the working directory."
        ) from None
    if not callable(function):
        raise InputError(f"{module_name}.{name} is not a function. Name one that takes a request.")
    return FunctionModel(function, concurrency=concurrency)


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
