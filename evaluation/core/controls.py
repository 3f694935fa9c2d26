"""Checking ``chat_template_args``, ``model_args`` and ``generation_args``, and recording them."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from vocaleval._errors import InputError
from vocaleval._util.secrets import HIDDEN, TOKEN, hidden_with_mark, hide, scrub
from vocaleval.evaluation.core.options import flag

CONTROLS = ("chat_template_args", "model_args", "generation_args")

# The generation arguments that are options of ours, under each library's name.
_OWN_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "seed", "max_new_tokens")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_new_tokens"),
    **dict.fromkeys(("max_output_tokens", "maxOutputTokens"), "max_new_tokens"),
    "topP": "top_p",
}
# A credential may change between launches. Any other value must still tell two runs apart.
_CREDENTIAL = re.compile(
    r".*(secret|pass(word|wd|phrase)|credential|authorization|bearer|cookie|api.?key).*"
    r"|(.*(access|api|auth|hf).?)?token|auth|pass|pwd|sig|jwt",
    re.IGNORECASE,
)
_MAYBE_CREDENTIAL = re.compile(
    r".*(auth|header|session|signature).*|.*key|(?!(eos|bos|pad|stop)_).*token", re.IGNORECASE
)


def checked(option: str, arguments: Any) -> dict[str, Any]:
    """Return a copy of a control's arguments, which must be JSON values under names."""
    if arguments is None:
        return {}
    remedy = 'Give a dict of JSON values, such as {"top_k": 5}.'
    if not (isinstance(arguments, Mapping) and all(isinstance(key, str) for key in arguments)):
        raise InputError(f"{option} is a {type(arguments).__name__}. {remedy}")
    try:
        json.dumps(dict(arguments), allow_nan=False, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{flag(option)} cannot be recorded: {error}. {remedy}") from None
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


def split_decoding(generation_args: Any, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Take the budget and the sampling out of the generation arguments, as our own options.

    Args:
        generation_args: What the user gave.
        **options: The decoding options that the command has, each None unless it was given.

    Returns:
        Those options, and the arguments that are left for the model.
    """
    rest = checked("generation_args", generation_args)
    do_sample = rest.pop("do_sample", None)
    for key in [key for key in rest if key in _OWN_OPTIONS]:
        name, value = _OWN_OPTIONS[key], rest.pop(key)
        if name not in options:
            raise InputError(f"This command does not sample. Drop --generation-arg {key}.")
        if options[name] not in (None, value):
            raise InputError(f"--generation-arg {key} and {flag(name)} differ. Keep one of them.")
        options[name] = value
    temperature = options.get("temperature")
    samples = temperature or any(options.get(name) is not None for name in ("top_p", "seed"))
    if do_sample is True and "temperature" in options and temperature is None:
        options["temperature"] = 1.0
    elif do_sample is not None and do_sample is not bool(samples):
        raise InputError(
            f"--generation-arg do_sample={do_sample} does not fit the other settings. Drop it: "
            "decoding is greedy unless --temperature, --top-p or --seed is given."
        )
    return options, rest
