"""Telling our own decoding options from the arguments that go to a model's ``generate``."""

from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core.declaration import checked, declared, only
from vocaleval.evaluation.core.options import ModelOptions

# The generation arguments that are options of ours, under each library's name.
_OWN_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "seed", "max_new_tokens")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "max_new_tokens"),
    **dict.fromkeys(("max_output_tokens", "maxOutputTokens"), "max_new_tokens"),
    "topP": "top_p",
}


def split_decoding(
    options: Mapping[str, Any], group: type
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the decoding options, with any that are among the generation arguments.

    Args:
        options: What the user gave.
        group: The decoding options that the function has.

    Returns:
        Each option of the group, as None unless it was given, and then the model's options.
    """
    decoding = {name: options.get(name) for name in declared(group)}
    arguments = dict(options.get("generation_args") or {})
    do_sample = arguments.pop("do_sample", None)
    for key in [key for key in arguments if key in _OWN_OPTIONS]:
        name, value = _OWN_OPTIONS[key], arguments.pop(key)
        if name not in decoding:
            raise InputError(
                f"This command does not sample. Drop {key} from {option('generation_args')}."
            )
        if decoding[name] not in (None, value):
            raise InputError(
                f"{option(name)} differs from {key} in {option('generation_args')}. Keep one."
            )
        decoding |= checked(group, {name: value})
    temperature = decoding.get("temperature")
    samples = temperature or any(decoding.get(name) is not None for name in ("top_p", "seed"))
    if do_sample is True and "temperature" in decoding and temperature is None:
        decoding["temperature"] = 1.0
    elif do_sample is not None and do_sample is not bool(samples):
        raise InputError(
            f"{option('generation_args', {'do_sample': do_sample})} does not fit the other "
            f"settings. Drop it: decoding is greedy unless {option('temperature')}, "
            f"{option('top_p')} or {option('seed')} is given."
        )
    return decoding, only(ModelOptions, options) | {"generation_args": arguments}
