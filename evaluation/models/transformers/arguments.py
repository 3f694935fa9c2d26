"""Checking the user's arguments for Transformers, so that none is silently ignored."""

import re
from collections.abc import Mapping
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval.evaluation.core.requests import Decoding

_NUMBER = (int, float)
# What ``generate`` or our sampler applies, with the types that each takes.
_GENERATION: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("repetition_penalty", "length_penalty", "min_p"), _NUMBER),
    **dict.fromkeys(("no_repeat_ngram_size", "min_new_tokens", "num_beams", "top_k"), (int,)),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "bad_words_ids"), (list,)),
    "sequence_bias": (list,),
}
# The arguments of ``from_pretrained`` that an option of ours sets.
_OWN_OPTIONS = {
    **{name: name for name in ("dtype", "device_map", "revision", "trust_remote_code")},
    **{"torch_dtype": "dtype", "device": "device_map"},
    # With these, the weights would not be the ones that were fingerprinted.
    **dict.fromkeys(("pretrained", "subfolder", "config", "adapter_kwargs"), "model"),
}


def checked_model_args(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Refuse an argument of ``from_pretrained`` that an option of ours sets."""
    for name in arguments.keys() & {*_OWN_OPTIONS, "token"}:
        instead = "the variable HF_TOKEN" if name == "token" else option(_OWN_OPTIONS[name])
        raise InputError(f"{option('model_args')} cannot set {name}. Use {instead}.")
    return arguments


def checked_generation_args(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Refuse an argument of ``generate`` that would have no effect, or has the wrong type."""
    for name, value in arguments.items():
        if name not in _GENERATION:
            raise unknown_name(option("generation_args"), name, _GENERATION)
        if type(value) not in (kinds := _GENERATION[name]):
            raise InputError(
                f"{name} in {option('generation_args')} is {value!r:.80}. Give a value of type "
                f"{kinds[-1].__name__}."
            )
    return arguments


def require_fitting_decoding(arguments: Mapping[str, Any], decoding: Decoding) -> None:
    """Refuse beams with sampling, and a sampler's settings without it."""
    if decoding.temperature and arguments.get("num_beams", 1) > 1:
        raise InputError(
            f"Beam search does not sample. Drop {option('temperature')}, {option('top_p')} and "
            f"{option('seed')}."
        )
    if not decoding.temperature and (unused := sorted(arguments.keys() & {"top_k", "min_p"})):
        raise InputError(
            f"{unused[0]} in {option('generation_args')} needs sampling. "
            f"Add {option('temperature')}."
        )


def require_used_by_template(arguments: Mapping[str, Any], processor: Any, name: str) -> None:
    """Refuse an argument that the chat template never reads. Jinja would ignore it."""
    tokenizer = getattr(processor, "tokenizer", processor)
    template = processor.chat_template or getattr(tokenizer, "chat_template", None)
    for key in arguments:
        if not re.search(rf"\b{re.escape(key)}\b", str(template or "")):
            raise InputError(
                f"The chat template of {name} has no variable {key!r}, so "
                f"{option('chat_template_args')} would change nothing. Check its spelling in the "
                "template, or leave it out."
            )
