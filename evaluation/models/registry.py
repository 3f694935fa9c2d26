"""From a model spec to a model. A back end is imported only when it is chosen."""

import os
from functools import partial
from typing import Any

from vocaleval._errors import InputError, unknown_name, whole_number
from vocaleval.evaluation.core import controls
from vocaleval.evaluation.core import options as binding
from vocaleval.evaluation.core.options import Factory, Options
from vocaleval.evaluation.models.base import FAST_PATH, Model
from vocaleval.evaluation.models.function import FunctionModel, imported_function
from vocaleval.evaluation.models.hosted import settings

#: The group of entry points in which other packages add a spec's prefix.
ENTRY_POINTS = "vocaleval.models"

_MODELS = "vocaleval.evaluation.models"
# By prefix. Each factory takes the rest of the spec, and then its options as keywords.
_PROVIDERS = {
    "openai": f"{_MODELS}.hosted.openai_chat:OpenAIChat",
    "gemini": f"{_MODELS}.hosted.gemini:Gemini",
    "modal": f"{_MODELS}.hosted.openai_chat:Modal",
    "oruk": f"{_MODELS}.hosted.oruk:Oruk",
}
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
# The options that ``run.json`` keeps. A plug-in's own may hold a key, so this list is closed.
_RECORDED = (
    *("dtype", "trust_remote_code", "base_url", "audio_part", "reasoning_effort", "stream"),
    "label_map",
)
_OPTIONS = (
    *(*_RECORDED, *controls.CONTROLS),
    *("concurrency", "processor", "device_map", "revision"),
)


def get_model(
    spec: Any,
    *,
    judge: bool = False,
    probed: bool = False,
    name: str | None = None,
    batch_size: int | None = None,
    fast_path: bool = True,
    accept_changes: bool = False,
    **options: Any,
) -> Model:
    """Return the model that a spec, a function, or a loaded model or pipeline stands for.

    Args:
        spec: What the user gave as the model.
        judge: The model will be given text alone.
        probed: The model's layers will be read, so it may be a bare encoder.
        name: What results call the model. It changes no reply.
        batch_size: The most requests in a batch. Every model accepts it.
        fast_path: False turns off every shortcut. Every model accepts it.
        accept_changes: The user vouches for stored replies. Every model accepts it.
        **options: Passed to the back end's factory, which must take each one that is set.
    """
    settings.hide_dotenv_keys()
    # A plug-in's own option may mean something when it is None or False.
    unset = options.keys() - binding.given(options).keys()
    options = {k: v for k, v in options.items() if k not in unset or k not in _OPTIONS}
    given = {c: controls.checked(c, options[c]) for c in controls.CONTROLS if c in options}
    options, recorded = options | given, controls.recorded(given)
    if not (name is None or (isinstance(name, str) and name.strip() and name.isprintable())):
        raise InputError(f"--name is {name!r:.80}. Give one line of text.")
    batch_size = whole_number("batch_size", batch_size)
    whole_number("concurrency", options.get("concurrency"))
    if "processor" in options and not _is_loaded(spec):
        raise InputError("processor= goes with a loaded Transformers model. Leave it out.")
    factory, description = _factory_of(spec, judge, probed)
    for option in options.keys() - binding.accepted(factory, options).keys():
        flag = binding.flag(f"judge_{option.removeprefix('base_')}" if judge else option)
        raise InputError(f"{flag} does not apply to {description}. Leave it out.")

    model: Model = factory(**options)
    if judge and not model.reads_text:
        raise InputError(f"{spec} cannot read text, so it cannot judge. Name a language model.")
    if isinstance(spec, str):
        model.name = spec
    model.options, model.is_judge = _recorded(options), judge
    model.controls, model.label = recorded, name
    model.requested_batch_size, model.accept_changes = batch_size, bool(accept_changes)
    if not fast_path:
        model.fallbacks[FAST_PATH] = "--no-fast-path was given"
    return model


def _is_loaded(spec: Any) -> bool:
    return hasattr(spec, "config") and hasattr(spec, "state_dict")


def _is_pipeline(spec: Any) -> bool:
    return any(kind.__module__ == "transformers.pipelines.base" for kind in type(spec).__mro__)


def _factory_of(spec: Any, judge: bool, probed: bool) -> tuple[Factory, str]:
    """Return the factory with the spec bound to it, and what messages call the model."""
    if _is_loaded(spec):
        return partial(_transformers("from_memory"), spec, probed), "a loaded model"
    if _is_pipeline(spec):
        return partial(_transformers("from_pipeline"), spec, probed), "a pipeline"
    if callable(spec):
        return partial(FunctionModel, spec), "a function"
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"{spec!r:.80} is not a model. Give a spec, a function or a loaded model.")

    spec = os.fspath(spec)
    prefix, colon, name = _ALIASES.get(spec, spec).partition(":")
    if not colon or os.path.exists(spec):
        return partial(_transformers("from_checkpoint"), spec, judge, probed), spec
    if prefix == "python":
        return partial(imported_function, name), "a function"
    if prefix == "baseline":
        if name not in _BASELINES:
            raise unknown_name("baseline", name, _BASELINES)
        return binding.load_object(_BASELINES[name]), spec
    if prefix in _PROVIDERS and name:
        return partial(_provider(prefix, spec), name), spec
    if plugin := binding.load_plugin(ENTRY_POINTS, prefix):
        return partial(_from_plugin, plugin, spec), spec
    prefixes = [*_PROVIDERS, *binding.plugin_names(ENTRY_POINTS)]
    raise InputError(
        f"Unknown model {spec!r}. Give a Hub id, an existing folder, baseline:NAME, "
        f"python:module:function, or a model's name after {':, '.join(prefixes)}:."
    )


def _transformers(name: str) -> Any:
    return binding.load_object(f"{_MODELS}.transformers.factories:{name}")


def _provider(prefix: str, spec: str) -> Any:
    try:
        return binding.load_object(_PROVIDERS[prefix])
    except ImportError as error:
        raise InputError(
            f"{spec} needs the package {error.name!r}, from vocaleval's `api` extra. "
            "Run: pip install openai google-genai oruk"
        ) from None


def _from_plugin(factory: Factory, spec: str, /, **options: Any) -> Model:
    """Call a plug-in's factory, which returns a function from a request to a string."""
    options |= options.pop("model_args", {})  # The command line's way to a plug-in's options.
    taken = binding.accepted(factory, options)
    for option in options.keys() - {*taken, "concurrency"}:
        raise InputError(f"{binding.flag(option)} does not apply to {spec}. Leave it out.")
    function = binding.call_plugin(spec, factory, spec.partition(":")[2], **taken)
    if not callable(function):
        raise InputError(
            f"The plug-in behind {spec} returned {type(function).__name__}. Its factory must "
            "return a function that takes a request."
        )
    model = FunctionModel(function, concurrency=options.get("concurrency"))
    model.settings = [spec, *(f"{k}={taken[k]!r}" for k in sorted(taken) if k != "concurrency")]
    return model


def _recorded(options: Options) -> dict[str, Any]:
    """Return the options that it takes to ask the model again, as JSON values."""
    recorded: dict[str, Any] = {}
    for name in _RECORDED:
        if (value := options.get(name)) is True:
            recorded[name] = value
        elif value is not None and not isinstance(value, dict):
            recorded[name] = str(value).removeprefix("torch.") if name == "dtype" else str(value)
    if url := recorded.get("base_url"):
        recorded["base_url"] = settings.safe_url(url)
    return recorded
