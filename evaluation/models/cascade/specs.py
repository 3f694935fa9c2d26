"""Making a cascade, or an audit's speech recogniser, and giving each part its options."""

import os
from typing import TYPE_CHECKING, Any, cast

from vocaleval._errors import InputError
from vocaleval._keywords import option
from vocaleval.evaluation.core import factories
from vocaleval.evaluation.core.factories import Options
from vocaleval.evaluation.models.base import Backend
from vocaleval.evaluation.models.cascade.model import Cascade
from vocaleval.evaluation.models.cascade.transcriber import Transcriber
from vocaleval.evaluation.models.pricing import apply_prices
from vocaleval.evaluation.models.registry import (
    apply_common,
    factory_of,
    get_model,
    recorded_options,
)

if TYPE_CHECKING:
    from vocaleval.evaluation.models.hosted.base import HostedModel

# The options that a recogniser may take. Any other is for the text model alone.
_FOR_ASR = ("dtype", "device_map", "trust_remote_code", "base_url", "concurrency", "audio_part")
_REMEDY = "a text model, as in cascade:openai/whisper-tiny+HuggingFaceTB/SmolLM2-135M-Instruct."


def cascade(parts: str, /, **options: Any) -> Cascade:
    """Split ``ASR+LLM``, of which either may be a folder with a plus in its name."""
    splits = [(parts[:at], parts[at + 1 :]) for at, mark in enumerate(parts) if mark == "+"]
    first, second = max(splits, key=lambda pair: sum(map(os.path.exists, pair)), default=("", ""))
    if not (first.strip() and second.strip()):
        raise InputError(f"Cannot read 'cascade:{parts}'. Name a speech recogniser and {_REMEDY}")
    transcriber, taken = _transcriber(first.strip(), options)
    offered = {k: v for k, v in options.items() if k not in ("asr_url", "audio_part", "label_map")}
    llm, also = _part(second.strip(), "llm", offered)
    for unused in sorted(options.keys() - taken - also):
        raise InputError(f"{option(unused)} applies to neither part of the cascade. Leave it out.")
    return Cascade(transcriber, llm)


def get_model_and_transcriber(spec: Any, asr: Any, options: Options) -> tuple[Backend, Transcriber]:
    """Return a model, and a speech recogniser that works beside it with the options that apply."""
    options = factories.given(options) | {"fast_path": options.get("fast_path", True)}
    if isinstance(spec, str) and spec.startswith(f"cascade:{asr}+"):  # It is loaded only once.
        both = cast(Cascade, get_model(spec, **options))
        return both, both.transcriber
    price, max_cost = options.pop("price", None), options.pop("max_cost", None)
    transcriber, taken = _transcriber(asr, options)
    own = factories.accepted(factory_of(spec, False, False)[0], options).keys() - {"asr_url"}
    model = get_model(spec, **{k: v for k, v in options.items() if k in own or k not in taken})
    model.options = recorded_options(options)  # The audit's command needs the recogniser's too.
    apply_prices(model, price, max_cost, asr=transcriber.asr)
    apply_common(transcriber.asr, options)
    return model, transcriber


def _transcriber(spec: Any, options: Options) -> tuple[Transcriber, set[str]]:
    offered = factories.given({name: options.get(name) for name in _FOR_ASR})
    if own_url := options.get("asr_url"):
        offered["base_url"] = own_url
    asr, taken = _part(spec, "asr", offered)
    if own_url:
        if not asr.is_hosted:
            raise InputError(f"{option('asr_url')} does not apply to {asr.name}. Leave it out.")
        cast("HostedModel", asr).has_asr_url = True
        taken = taken - {"base_url"} | {"asr_url"}
    return Transcriber(asr), taken


def _part(spec: Any, part: str, offered: Options) -> tuple[Backend, set[str]]:
    """Return a part of a cascade, and the names of the offered options that it takes."""
    if str(spec).startswith(("cascade:", "baseline:", "oruk:")):
        raise InputError(
            f"{spec} neither transcribes nor reads text. Name a speech recogniser or {_REMEDY}"
        )
    factory = factory_of(spec, False, False, part)[0]
    taken = factories.accepted(factory, offered)
    model: Backend = factory(**taken)
    model.name = spec if isinstance(spec, str) else model.name
    return model, set(taken)
