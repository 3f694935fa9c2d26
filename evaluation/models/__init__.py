"""Models, and the specs that name them. Back ends are imported only when chosen."""

import os
from typing import Any

from vocaleval._errors import InputError
from vocaleval.evaluation.models.base import Model
from vocaleval.evaluation.models.options import ModelOptions

_PROVIDERS = ("openai", "gemini", "modal", "oruk")
# The names that VocalAffectBench's card gives its hosted models.
_CARD_NAMES = {
    "gemini_3_8_flash": "gemini:gemini-3.8-flash",
    "modal_inkling": "modal:thinkingmachines/Inkling-NVFP4",
    "oruk_resonance_2": "oruk:resonance-2",
}


def resolve_model(model: Any, processor: Any, options: ModelOptions) -> Model:
    """Return the model that a spec, a callable or a loaded Transformers model stands for."""
    resolved = _resolve(model, processor, options)
    resolved.options = options
    return resolved


def _resolve(model: Any, processor: Any, options: ModelOptions) -> Model:
    loaded = hasattr(model, "config") and hasattr(model, "state_dict")
    if loaded and processor is None:
        raise InputError("A loaded model needs its processor. Pass processor=... as well.")
    if processor is not None and not loaded:
        raise InputError("processor= goes with a loaded Transformers model. Leave it out.")
    if loaded:
        return _transformers(model, processor, options)
    if callable(model):
        return _function(model, None, options)
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"{model!r:.80} is not a model. Give a spec, a function or a loaded model."
        )

    spec = os.fspath(model)
    kind, colon, name = _CARD_NAMES.get(spec, spec).partition(":")
    if not colon or os.path.exists(spec):
        return _transformers(spec, None, options)
    if kind == "python":
        return _function(name, spec, options)
    if options.judge and kind in ("baseline", "oruk"):
        raise InputError(f"{spec} cannot read text, so it cannot judge. Name a language model.")
    if kind == "baseline":
        from vocaleval.evaluation.models.baselines import baseline

        options.allow(spec)
        return baseline(name)
    if kind in _PROVIDERS and name:
        from vocaleval.evaluation.models.hosted import hosted_model

        return hosted_model(spec, kind, name, options)
    raise InputError(
        f"Unknown model {spec!r}. Give a Hub id, an existing folder, baseline:NAME, "
        f"python:module:function, or a model's name after {':, '.join(_PROVIDERS)}:."
    )


def _function(function: Any, spec: str | None, options: ModelOptions) -> Model:
    from vocaleval.evaluation.models.function import FunctionModel, import_function

    options.allow("a function", "concurrency")
    model = FunctionModel(import_function(function) if spec else function, spec)
    model.concurrency = options.concurrency or 1
    return model


def _transformers(model: Any, processor: Any, options: ModelOptions) -> Model:
    from vocaleval.evaluation.models.transformers.adapter import TransformersModel
    from vocaleval.evaluation.models.transformers.classifier import Classifier
    from vocaleval.evaluation.models.transformers.in_memory import InMemory
    from vocaleval.evaluation.models.transformers.peft_adapter import open_checkpoint

    loaded = processor is not None
    loading = () if loaded else ("dtype", "device_map", "revision", "trust_remote_code")
    options.allow("a loaded model" if loaded else model, "label_map", *loading)
    weights = InMemory(model, processor) if loaded else open_checkpoint(model, options)
    if options.judge:
        from vocaleval.evaluation.models.transformers.text import TextModel

        return TextModel(weights)
    if weights.is_classifier:
        return Classifier(weights, options.label_map)
    options.allow(weights.name, *loading)
    return TransformersModel(weights, options)
