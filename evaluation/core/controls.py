"""Checking ``chat_template_args``, ``model_args`` and ``generation_args``, and recording them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval._util.secrets import HIDDEN, TOKEN, hidden_with_mark, hide, scrub

CONTROLS = ("chat_template_args", "model_args", "generation_args")

# A credential may change between launches. Any other value must still tell two runs apart.
_CREDENTIAL = re.compile(
    r".*(secret|pass(word|wd|phrase)|credential|authorization|bearer|cookie|api.?key).*"
    r"|(.*(access|api|auth|hf).?)?token|auth|pass|pwd|sig|jwt",
    re.IGNORECASE,
)
_MAYBE_CREDENTIAL = re.compile(
    r".*(auth|header|session|signature).*|.*key|(?!(eos|bos|pad|stop)_).*token", re.IGNORECASE
)


def checked(name: str, arguments: Any) -> dict[str, Any]:
    """Return a copy of a control's arguments, which must be JSON values under names."""
    if arguments is None:
        return {}
    remedy = 'Give a dict of JSON values, such as {"top_k": 5}.'
    if not (isinstance(arguments, Mapping) and all(isinstance(key, str) for key in arguments)):
        raise InputError(f"{name} is a {type(arguments).__name__}. {remedy}")
    try:
        json.dumps(dict(arguments), allow_nan=False, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{option(name)} cannot be recorded: {error}. {remedy}") from None
    return dict(arguments)


def recorded(value: Any, names: Sequence[str] = ()) -> Any:
    """Return arguments as ``run.json`` holds them, without what is named or shaped like a key.

    ``names`` are those of the arguments that the value is nested in.
    """
    if isinstance(value, list | tuple):
        return [recorded(entry, names) for entry in value]
    if isinstance(value, Mapping):
        return {str(name): recorded(value[name], [*names, str(name)]) for name in sorted(value)}
    is_credential = any(map(_CREDENTIAL.fullmatch, names))
    is_suspect = is_credential or any(map(_MAYBE_CREDENTIAL.fullmatch, names))
    if is_suspect and isinstance(value, int) and value >= 100_000:  # A key of digits alone.
        value = str(value)
    if not isinstance(value, str):
        return value
    if is_suspect or TOKEN.search(value := scrub(value)):
        hide(value)
        return HIDDEN if is_credential else hidden_with_mark(value)
    return value
