"""Running the encoder and the prefill once for several calls of ``generate`` on one batch."""

import copy
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vocaleval import _compat
from vocaleval.evaluation.models.transformers.state import forward_as


class SharedPrefill:
    """Keeps the output of the first forward pass of ``generate``, and replays it in later calls.

    Everything else is left to ``generate``, so a family's own masks and positions still apply.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._output: Any = None
        self._is_standard = _compat.has_standard_prefill(model)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Serve one call of ``generate``."""
        forward, is_first = self._model.forward, self._is_standard

        @functools.wraps(forward)  # generate reads its signature.
        def replaying(*arguments: Any, **inputs: Any) -> Any:
            nonlocal is_first
            if not is_first:
                return forward(*arguments, **inputs)
            is_first = False
            if self._output is None:
                output = forward(*arguments, **inputs)
                if output.get("cache") is None:
                    return output
                self._output = type(output)(
                    logits=output.logits[:, -1:].clone(), cache=output.cache
                )
            return copy.deepcopy(self._output)

        with forward_as(replaying, self._model):
            yield
