"""The fields of a chat request that servers disagree on, and the user's own fields."""

import logging
import re
import threading
from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.controls import checked
from vocaleval.evaluation.models.hosted.failures import ProviderError

_log = logging.getLogger("vocaleval")

#: vLLM takes its defaults from the checkpoint, and llama.cpp from its flags. These undo both.
NEUTRAL: dict[str, Any] = {
    "modalities": ["text"],
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_k": -1,
    "min_p": 0.0,
}
_FOR_SAMPLING = ("top_k", "min_p")
_BUDGETS = ("max_tokens", "max_completion_tokens")
_RESERVED = ("model", "messages", "stream", "n")
_UNKNOWN_FIELD = re.compile(
    r"(unknown|unrecogni[sz]ed|unsupported|unexpected|extra|additional) (\w+ )?"
    r"(param|arg|field|key|input|propert|name)|extra_forbidden",
    re.IGNORECASE,
)
_BAD_VALUE = re.compile(r"support|allow|permit|must be|should be|invalid value", re.IGNORECASE)


class OptionalFields:
    """Sends neutral settings until the server refuses them, and finds the budget's name.

    Args:
        neutral: The names in ``NEUTRAL`` that the server may take.
        budget: The name to try first for the token budget.
        own: The user's fields, which are never withdrawn.
    """

    def __init__(self, neutral: tuple[str, ...], budget: str, own: Mapping[str, Any]) -> None:
        self._neutral, self._budget, self._own = neutral, budget, own
        self._lock = threading.Lock()
        self.refused: frozenset[str] = frozenset()

    def neutral(self, is_sampled: bool) -> dict[str, Any]:
        """Return the settings that turn off the server's own penalties, filters and speech."""
        names = (name for name in self._neutral if is_sampled or name not in _FOR_SAMPLING)
        return {name: NEUTRAL[name] for name in names if name not in self.refused}

    def budget(self, preferred: str | None = None) -> str:
        """Return the name under which to send the token budget."""
        names = (preferred or self._budget, *_BUDGETS)
        return next(name for name in names if name not in self.refused)

    def withdraw(self, error: ProviderError, sent: Mapping[str, Any]) -> bool:
        """Stop sending the fields that an error rejects. Return True if it rejects any."""
        text = str(error)
        is_unknown = _UNKNOWN_FIELD.search(text)
        if error.status not in (400, 422) or not (is_unknown or _BAD_VALUE.search(text)):
            return False
        named = {name for name in sent if re.search(rf"\b{re.escape(name)}\b", text)}
        optional = (sent.keys() & {*NEUTRAL, "stream_options"}) - self._own.keys()
        rejected = named & optional
        if is_unknown and not (named - {"model"}):  # It does not say which field it means.
            rejected = optional
        with self._lock:
            # "max_tokens must be at most 4096" is about the value, which no other name mends.
            if is_unknown or "not supported" in text:
                for name, other in (_BUDGETS, _BUDGETS[::-1]):
                    if name in named and other not in self.refused:
                        rejected.add(name)
            if new := rejected - self.refused:
                _log.info("The server refuses %s. Asking without.", ", ".join(sorted(new)))
                self.refused |= new
        return bool(rejected)


def own_fields(
    generation_args: Mapping[str, Any] | None, chat_template_args: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Check the user's arguments, and return them as fields of a request."""
    fields = checked("generation_args", generation_args)
    for name in _RESERVED:
        if name in fields:
            raise InputError(
                f"{option('generation_args')} cannot set {name!r}, since vocaleval decides the "
                "model, the messages, streaming and the number of replies. Leave it out."
            )
    if template := checked("chat_template_args", chat_template_args):
        given = checked("chat_template_kwargs", fields.get("chat_template_kwargs"))
        fields["chat_template_kwargs"] = given | template
    return fields
