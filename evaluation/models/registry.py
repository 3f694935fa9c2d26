"""From a model spec to a model. A back end is imported only when it is chosen."""

import difflib
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from vocaleval._errors import InputError, unknown_name
from vocaleval._keywords import option
from vocaleval._util.imports import load_plugin, plugin_names
from vocaleval.evaluation.core import controls, factories
from vocaleval.evaluation.core.declaration import checked, declared
from vocaleval.evaluation.core.factories import Factory, Options
from vocaleval.evaluation.core.options import ModelOptions, RunOptions
from vocaleval.evaluation.core.steps import training_of
from vocaleval.evaluation.models import protocol
from vocaleval.evaluation.models.base import FAST_PATH, Backend
from vocaleval.evaluation.models.hosted import settings
from vocaleval.evaluation.models.own import OwnBackend, imported_model, is_own_model
from vocaleval.evaluation.models.pricing import apply_prices
from vocaleval.evaluation.models.wrappers import without_wrappers

#: The group of entry points in which other packages add a spec's prefix.
ENTRY_POINTS = "vocaleval.models"

_MODELS = "vocaleval.evaluation.models"
# By prefix. Each factory takes the rest of the spec, and then its options as keywords.
_PROVIDERS = {
    "openai": f"{_MODELS}.hosted.openai_chat:OpenAIChat",
    "openai-realtime": f"{_MODELS}.hosted.openai_realtime:OpenAIRealtime",
    "gemini": f"{_MODELS}.hosted.gemini:Gemini",
    "modal": f"{_MODELS}.hosted.openai_chat:Modal",
    "oruk": f"{_MODELS}.hosted.oruk:Oruk",
}
_TRANSCRIPTION = f"{_MODELS}.hosted.openai_transcription:OpenAITranscription"
_BASELINES = {
    "majority": f"{_MODELS}.baselines:MajorityBaseline",
    "random": f"{_MODELS}.baselines:RandomBaseline",
    "acoustic": "vocaleval.evaluation.benchmarks.vocalgrad.acoustic:AcousticBaseline",
}
# The names that a dataset card gives these hosted models.
_ALIASES = {
    "gemini_3_8_flash": "gemini:gemini-3.8-flash",
    "modal_inkling": "modal:thinkingmachines/Inkling-NVFP4",
    "oruk_resonance_2": "oruk:resonance-2",
}

_FOR_ANY = ("batch_size", "fast_path", "accept_changes")
# An `openai:` recogniser with such a name has no transcription endpoint, and is asked in a chat.
_CHAT_NAME = re.compile("audio|omni|gemini", re.IGNORECASE)


def get_model(spec: Any, *, judge: bool = False, probed: bool = False, **options: Any) -> Backend:
    """Return the model that a spec, the user's own code, or a loaded model stands for.

    Args:
        spec: What the user gave as the model.
        judge: The model will be given text alone.
        probed: The model's layers will be read, so it may be a bare encoder.
        **options: Any of ``ModelOptions``. Every model takes a name, a batch size, ``fast_path``
            and ``accept_changes``. The back end's factory must take each other one that is set.
    """
    settings.hide_dotenv_keys()
    options = checked(ModelOptions, options.pop("model_options", {}) | options)
    options = {k: v for k, v in options.items() if not _is_empty(k, v)}
    price, max_cost = options.pop("price", None), options.pop("max_cost", None)
    name, common = options.pop("name", None), {k: options.pop(k) for k in _FOR_ANY if k in options}
    recorded = controls.recorded({c: options[c] for c in controls.CONTROLS if c in options})
    if "processor" in options and not _is_loaded(spec):
        raise InputError("processor= goes with a loaded Transformers model. Leave it out.")
    factory, description = factory_of(spec, judge, probed)
    for unused in sorted(options.keys() - factories.accepted(factory, options).keys()):
        if unused not in declared(ModelOptions):
            near = difflib.get_close_matches(unused, declared(RunOptions).keys() - {unused}, n=1)
            remedy = f"Did you mean {near[0]!r}?" if near else "Leave it out."
            raise InputError(f"Unknown option {unused!r}. {remedy}")
        spelt = option(f"judge_{unused.removeprefix('base_')}" if judge else unused)
        remedy = "Leave it out."
        if "base_url" in options and isinstance(spec, str) and ":" not in _ALIASES.get(spec, spec):
            served = option("judge" if judge else "model", f"openai:{spec}")
            remedy = f"To ask a server for this model, use {served}."
        raise InputError(f"{spelt} does not apply to {description}. {remedy}")

    model: Backend = factory(**options)
    if judge and not model.reads_text:
        raise InputError(f"{spec} cannot read text, so it cannot judge. Name a language model.")
    if isinstance(spec, str):
        model.name = spec
    elif isinstance(spec, protocol.Model):
        own_name = getattr(spec, "name", None) or type(spec).__name__
        name = name or declared(ModelOptions)["name"].checked(own_name)
    model.options, model.is_judge = recorded_options(options), judge
    model.controls, model.label = recorded, name
    if isinstance(spec, str | os.PathLike):
        model.training = training_of(Path(os.path.expanduser(spec)))
    apply_prices(model, price, max_cost)
    apply_common(model, common)
    return model


def apply_common(model: Backend, options: Options) -> None:
    """Set the options that every model takes, in each of its parts too."""
    for part in (model, *model.parts.values()):
        part.requested_batch_size = options.get("batch_size")
        part.accept_changes = options.get("accept_changes", False)
        if options.get("fast_path") is False:
            part.fallbacks[FAST_PATH] = "--no-fast-path was given"


def _is_empty(name: str, value: Any) -> bool:
    return name in declared(ModelOptions) and isinstance(value, str | dict) and not value


def _is_loaded(spec: Any) -> bool:
    return hasattr(without_wrappers(spec), "config") and hasattr(spec, "state_dict")


def _is_pipeline(spec: Any) -> bool:
    return any(kind.__module__ == "transformers.pipelines.base" for kind in type(spec).__mro__)


def factory_of(
    spec: Any, judge: bool, probed: bool, part: str | None = None
) -> tuple[Factory, str]:
    """Return the factory with the spec bound to it, and what messages call the model."""
    if isinstance(spec, protocol.Model):
        return partial(OwnBackend, spec), "your own model"
    if _is_loaded(spec):
        return partial(_transformers("from_memory"), spec, probed), "a loaded model"
    if _is_pipeline(spec):
        return partial(_transformers("from_pipeline"), spec, probed), "a pipeline"
    if callable(spec):
        return partial(OwnBackend, spec), "a function"
    if not isinstance(spec, str | os.PathLike):
        raise InputError(
            f"{spec!r:.80} is not a model. Give a spec, a function, a loaded Transformers model, "
            "or a vocaleval.Model, which has the methods fingerprint and generate."
        )

    spec = os.fspath(spec)
    prefix, colon, name = _ALIASES.get(spec, spec).partition(":")
    if not colon or os.path.exists(spec):
        return partial(_transformers("from_checkpoint"), spec, judge, probed, part), spec
    if prefix == "cascade":
        return partial(factories.load_object(f"{_MODELS}.cascade.specs:cascade"), name), spec
    if prefix == "python":
        return partial(imported_model, name), spec
    if prefix == "baseline":
        if name not in _BASELINES:
            raise unknown_name("baseline", name, _BASELINES)
        return factories.load_object(_BASELINES[name]), spec
    if prefix in _PROVIDERS and name:
        is_endpoint = (prefix, part) == ("openai", "asr") and not _CHAT_NAME.search(name)
        path = _TRANSCRIPTION if is_endpoint else _PROVIDERS[prefix]
        return partial(_provider(path, spec), name), spec
    if plugin := load_plugin(ENTRY_POINTS, prefix):
        return partial(_from_plugin, plugin, spec), spec
    prefixes = [*_PROVIDERS, *plugin_names(ENTRY_POINTS)]
    raise InputError(
        f"Unknown model {spec!r}. Give a Hub id, an existing folder, baseline:NAME, "
        f"cascade:ASR+LLM, python:module:function, or a model's name after {':, '.join(prefixes)}:."
    )


def _transformers(name: str) -> Any:
    return factories.load_object(f"{_MODELS}.transformers.factories:{name}")


def _provider(path: str, spec: str) -> Any:
    try:
        return factories.load_object(path)
    except ImportError as error:
        raise InputError(
            f"{spec} needs the package {error.name!r}, from vocaleval's `api` extra. "
            'Run `pip install --upgrade "openai[realtime]" google-genai oruk`.'
        ) from None


def _from_plugin(factory: Factory, spec: str, /, **options: Any) -> Backend:
    """Call a plug-in's factory, which returns a function or a ``Model``."""
    options |= options.pop("model_args", {})  # The command line's way to a plug-in's options.
    taken = factories.accepted(factory, options)
    for unused in options.keys() - {*taken, "concurrency"}:
        raise InputError(f"{option(unused)} does not apply to {spec}. Leave it out.")
    own = factories.call_plugin(spec, factory, spec.partition(":")[2], **taken)
    if not is_own_model(own):
        raise InputError(
            f"The plug-in behind {spec} returned {type(own).__name__}. Its factory must "
            "return a function that takes a request, or a vocaleval.Model."
        )
    model = OwnBackend(own, concurrency=options.get("concurrency"))
    model.settings = [spec, *(f"{k}={taken[k]!r}" for k in sorted(taken) if k != "concurrency")]
    return model


def recorded_options(options: Options) -> dict[str, Any]:
    """Return the options that it takes to ask the model again. A plug-in's may hold a key."""
    recorded: dict[str, Any] = {}
    for name in (name for name, o in declared(ModelOptions).items() if o.option.is_recorded):
        if (value := options.get(name)) is True:
            recorded[name] = value
        elif value is not None and not isinstance(value, dict):
            recorded[name] = str(value).removeprefix("torch.") if name == "dtype" else str(value)
    for name in recorded.keys() & {"base_url", "asr_url"}:
        recorded[name] = settings.safe_url(recorded[name])
    return recorded
